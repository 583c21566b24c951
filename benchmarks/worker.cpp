#include "worker.hpp"

#include <ctime>
#include <iostream>
#include <sstream>

#include "base/fail.hpp"
#include "cuda/handles.hpp"

namespace cudaring::bench {
namespace {

class Worker {
 public:
  explicit Worker(Program program) : program_(std::move(program)) {}

  std::string obey(const std::string& verb, const Fields& fields) {
    if (verb == "describe") return describe();
    if (verb == "usage") return usage();
    if (verb == "produce") {
      sender_ = program_.make_sender(context_for(fields), fields);
    } else if (verb == "consume") {
      receivers_.push_back(program_.make_receiver(context_for(fields), fields));
    } else if (verb == "prime" && sender_) {
      sender_->prime();
    } else if (verb == "run" && sender_) {
      const uint32_t first = sender_->sent() + 1;
      sender_->run(fields.number("duration_ns"), fields.number("period_ns"),
                   fields.number("work_ns"));
      return fmt::format("\tfirst={}\tlast={}", first, sender_->sent());
    } else if (verb == "keep") {
      for (const auto& receiver : receivers_) receiver->keep(fields.number("frames"));
    } else if (verb == "stats") {
      return sender_ ? sender_->stats() : receivers_.at(0)->stats();
    } else if (verb == "save") {
      for (const auto& receiver : receivers_) receiver->save();
      if (sender_) sender_->save();
    } else if (verb == "close") {
      for (const auto& receiver : receivers_) receiver->stop();
      receivers_.clear();
      sender_.reset();
    } else {
      throw std::runtime_error("cannot " + verb);
    }
    return {};
  }

 private:
  /// Packets are always in host memory.
  [[nodiscard]] Context context_for(const Fields& fields) const {
    return fields.number("packet_bytes") > 0 ? Context{} : program_.context;
  }

  [[nodiscard]] std::string describe() const {
    if (!program_.context.handle) return program_.versions;
    const cuda::Scope scope(program_.context);
    size_t free = 0;
    size_t total = 0;
    int version = 0;
    CUDA_CALL(cuMemGetInfo, &free, &total);
    CUDA_CALL(cuDriverGetVersion, &version);
    return fmt::format("{}\tgpu={}\tcuda={}.{}\tgpu_bytes={}\tfree_bytes={}", program_.versions,
                       cuda::name_of(cuda::device_of(program_.context)), version / 1000,
                       version % 1000 / 10, total, free);
  }

  static std::string usage() {
    timespec time{};
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time);
    return fmt::format("\tcpu_ns={}", (time.tv_sec * 1'000'000'000) + time.tv_nsec);
  }

  Program program_;
  std::unique_ptr<Sender> sender_;
  std::vector<std::unique_ptr<Receiver>> receivers_;
};

}  // namespace

void serve(const std::function<Program()>& start) {
  try {
    Worker worker(start());
    for (std::string line; std::getline(std::cin, line);) {
      std::istringstream words(line);
      std::string verb;
      std::getline(words, verb, '\t');
      Fields fields;
      for (std::string word; std::getline(words, word, '\t');) {
        const size_t equals = word.find('=');
        fields.values[word.substr(0, equals)] = word.substr(equals + 1);
      }
      try {
        std::cout << "=" + worker.obey(verb, fields) + "\n" << std::flush;
      } catch (const std::exception& error) {
        die(verb + ": " + error.what());  // Here, or the ends would be torn down while they run.
      }
    }
    std::_Exit(0);
  } catch (const std::exception& error) {
    die(error.what());
  }
}

void die(const std::string& reason) {
  std::cerr << reason + "\n";
  std::_Exit(1);
}

}  // namespace cudaring::bench
