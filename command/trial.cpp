#include "trial.hpp"

#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <system_error>
#include <utility>

#include "cudaring/cudaring.hpp"

namespace cudaring::command {
namespace {

constexpr uint32_t side = 256;
constexpr int frame_count = 8;  // Enough that slots are used again.
constexpr unsigned patience_s = 30;

[[noreturn]] void throw_errno(const std::string& what) {
  throw std::system_error(errno, std::generic_category(), what);
}

std::vector<std::byte> picture(int number) {
  std::vector<std::byte> pixels(size_t{side} * side);
  for (size_t i = 0; i < pixels.size(); ++i) pixels[i] = static_cast<std::byte>((i % 251) + number);
  return pixels;
}

[[noreturn]] void produce(const std::string& address, Memory memory, SyncMode sync_mode) {
  Producer producer({.address = address, .memory = memory, .sync_mode = sync_mode});
  producer.wait_for_consumers(1);
  for (int number = 0; number < frame_count; ++number) {
    const auto pixels = std::make_shared<std::vector<std::byte>>(picture(number));
    const ConstPlaneData plane{pixels->data(), side};
    producer.publish_copy(make_layout("GRAY8", side, side, memory),
                          {.planes = {&plane, 1}, .owner = pixels});
  }
  while (true) pause();  // Stay alive: the consumer needs this process's IPC events.
}

std::vector<std::byte> read_by_copy(Frame& frame) {
  std::vector<std::byte> pixels(size_t{side} * side);
  const PlaneData plane{pixels.data(), side};
  frame.copy_to({&plane, 1}, Memory::host);
  return pixels;
}

std::vector<std::byte> read_as_batch(Frame& frame) {
  const std::array frames{&frame};
  const Batch batch = to_tensor(
      frames,
      {.width = side, .height = side, .dtype = DataType::uint8, .channels = Channels::gray});
  const BatchTensor tensor = batch.tensor().copy_to(Memory::host);
  const std::byte* const pixels = tensor.read_on();
  return {pixels, pixels + (size_t{side} * side)};
}

void consume(const std::string& address, Reading reading) {
  Consumer consumer({.address = address,
                     .delivery = Delivery::lossless,
                     .buffer_size = 1,
                     .connection_timeout = forever});
  const auto read = reading == Reading::copy ? read_by_copy : read_as_batch;
  Frame frame;
  for (int number = 0; number < frame_count; ++number) {
    if (consumer.next(frame) != Status::ok) throw std::runtime_error("the stream ended early");
    if (read(frame) != picture(number))
      throw std::runtime_error("a frame arrived with wrong pixels");
  }
}

/// A child process that runs a function, and writes any exception's text to a pipe. A faulty driver
/// then hangs or crashes only the child.
class Child {
 public:
  explicit Child(const std::function<void()>& body) {
    std::array<int, 2> ends{};
    if (pipe(ends.data()) != 0) throw_errno("pipe");
    pid_ = fork();
    if (pid_ == 0) run(body, ends[1]);
    close(ends[1]);
    fd_ = ends[0];
    if (pid_ < 0) {
      close(fd_);
      throw_errno("fork");
    }
  }
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child() {
    close(fd_);
    if (pid_ > 0 && kill(pid_, SIGKILL) == 0) waitpid(pid_, nullptr, 0);
  }

  /// Readable once the child has reported an error, or has ended.
  [[nodiscard]] int fd() const { return fd_; }

  /// Waits for the child to exit, and returns its error. Empty if it succeeded.
  std::string problem() {
    std::array<char, 2048> text{};
    const ssize_t length = read(fd_, text.data(), text.size());
    int status = 0;
    if (waitpid(std::exchange(pid_, 0), &status, 0) < 0) throw_errno("waitpid");
    if (length > 0) return {text.data(), static_cast<size_t>(length)};
    if (!WIFSIGNALED(status)) return WEXITSTATUS(status) == 0 ? "" : "a test process failed";
    if (WTERMSIG(status) == SIGALRM) return "it hung for " + std::to_string(patience_s) + " s";
    return std::string("a test process died: ") + strsignal(WTERMSIG(status));
  }

 private:
  [[noreturn]] static void run(const std::function<void()>& body, int report_fd) {
    alarm(patience_s);
    try {
      body();
      _exit(0);
    } catch (const std::exception& error) {
      _exit(write(report_fd, error.what(), std::strlen(error.what())) < 0 ? 2 : 1);
    }
  }

  pid_t pid_ = 0;
  int fd_ = -1;
};

/// A socket path in a private folder, which the destructor removes.
class TemporaryAddress {
 public:
  TemporaryAddress() {
    const char* const given = std::getenv("TMPDIR");
    const std::string parent = given && *given != '\0' ? given : "/tmp";
    folder_ = parent + "/cudaring-XXXXXX";
    if (!mkdtemp(folder_.data())) throw_errno("Cannot make a folder in " + parent);
  }
  TemporaryAddress(const TemporaryAddress&) = delete;
  TemporaryAddress& operator=(const TemporaryAddress&) = delete;
  ~TemporaryAddress() {
    std::error_code ignored;
    std::filesystem::remove_all(folder_, ignored);
  }

  [[nodiscard]] std::string path() const { return folder_ + "/ring"; }

 private:
  std::string folder_;
};

}  // namespace

std::string try_ring(Memory memory, SyncMode sync_mode, Reading reading) try {
  std::signal(SIGCHLD, SIG_DFL);  // If it was inherited as ignored, waitpid() would fail.
  const TemporaryAddress address;
  Child producer([&] { produce(address.path(), memory, sync_mode); });
  Child consumer([&] { consume(address.path(), reading); });
  std::array<pollfd, 2> ends{{{producer.fd(), POLLIN, 0}, {consumer.fd(), POLLIN, 0}}};
  while (poll(ends.data(), ends.size(), -1) < 0) {
    if (errno != EINTR) throw_errno("poll");
  }
  return ends[0].revents != 0 ? producer.problem() : consumer.problem();
} catch (const std::system_error& error) {
  return error.what();
}

}  // namespace cudaring::command
