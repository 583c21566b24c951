// What every C++ test needs: the back end under test, an address, and a way to wait.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <stdexcept>
#include <string>
#include <thread>

#include "cudaring/common.hpp"

namespace cudaring::test {

using namespace std::chrono_literals;

/// Long enough that only a hang reaches it.
inline constexpr auto patience = 20s;

/// "host", or a sync mode on the GPU. The runner sets it.
inline std::string backend() {
  const char* const name = std::getenv("CUDARING_TEST_BACKEND");
  return name ? name : "host";
}

inline bool on_gpu() {
  return backend() != "host";
}

inline Memory memory() {
  return on_gpu() ? Memory::cuda : Memory::host;
}

inline SyncMode sync_mode() {
  if (backend() == "event") return SyncMode::event;
  return backend() == "stream" ? SyncMode::stream : SyncMode::timeline;
}

/// Ends the test, which has a process of its own, and has the runner show it as skipped.
[[noreturn]] inline void skip(const char* reason) {
  std::printf("skipped: %s\n", reason);
  std::fflush(stdout);
  std::_Exit(77);
}

/// How many threads the library has in this process.
inline size_t library_threads() {
  return std::ranges::count_if(std::filesystem::directory_iterator("/proc/self/task"),
                               [](const auto& task) {
                                 std::string name;
                                 std::ifstream(task.path() / "comm") >> name;
                                 return name.starts_with("cudaring-");
                               });
}

/// A folder with a short path, which is removed again.
class Folder {
 public:
  Folder() {
    if (!mkdtemp(path_.data())) throw std::runtime_error("mkdtemp failed");
  }
  Folder(const Folder&) = delete;
  Folder& operator=(const Folder&) = delete;
  ~Folder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  [[nodiscard]] std::string operator/(const std::string& name) const { return path_ + "/" + name; }

 private:
  std::string path_ = "/tmp/cudaring-XXXXXX";
};

template <class Condition>
[[nodiscard]] bool eventually(Condition condition) {
  const auto deadline = std::chrono::steady_clock::now() + patience;
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(1ms);
  }
  return true;
}

}  // namespace cudaring::test
