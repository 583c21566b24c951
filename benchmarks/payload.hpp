// What the benchmark writes into a frame, and how it reads it back. Every transport shares this.
#pragma once

#include <optional>

#include "kernels/pattern/pattern.hpp"

namespace cudaring::bench {

/// A mapped frame, and the stream that its memory belongs to.
struct View {
  std::byte* data;
  const Layout& layout;
  Stream stream;
};

/// A frame carries its own number, since not every transport carries offsets or metas.
class Payload {
 public:
  enum class Kind : uint8_t {
    words,   ///< One small memset, whatever the frame's size, of which two words are fetched.
    kernel,  ///< The whole frame is filled, and each byte verified.
  };

  struct Reading {
    uint32_t number;
    bool whole;
  };

  /// A context with no handle means host memory.
  Payload(Context context, Kind kind);
  Payload(const Payload&) = delete;
  Payload& operator=(const Payload&) = delete;
  ~Payload();

  /// Enqueues `work` and then the write.
  void write(const View& frame, uint32_t number, std::chrono::nanoseconds work);

  /// Enqueues damage that either kind of reader has to notice.
  void spoil(const View& frame);

  /// Returns once the CPU has the result. `expected` is a guess, which spares the kernel a fetch.
  Reading read(const View& frame, uint32_t expected);

 private:
  kernels::Pattern& pattern();
  void set_words(std::byte* first, size_t count, uint32_t value, Stream stream);
  Reading fetch_words(const View& frame);
  bool verify(const View& frame, uint32_t number);

  Context context_;
  Kind kind_;
  std::unique_ptr<kernels::Pattern> pattern_;
  uint32_t* pinned_ = nullptr;
};

}  // namespace cudaring::bench
