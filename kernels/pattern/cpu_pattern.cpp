#include <array>
#include <cstring>
#include <thread>
#include <vector>

#include "pattern.hpp"
#include "pattern_word.hpp"

namespace cudaring::kernels {
namespace {

class CpuPattern final : public Pattern {
 public:
  void work(std::chrono::nanoseconds duration, Stream /*stream*/) override {
    std::this_thread::sleep_for(duration);
  }

  void fill(std::byte* data, const Layout& layout, uint64_t frame, Stream /*stream*/) override {
    for_each_row(layout, frame,
                 [&](size_t at, size_t bytes) { std::memcpy(data + at, row_.data(), bytes); });
  }

  void verify(size_t check, const std::byte* data, const Layout& layout, uint64_t frame,
              Stream /*stream*/) override {
    bool& wrong = torn_.at(check) = false;
    for_each_row(layout, frame, [&](size_t at, size_t bytes) {
      wrong = wrong || std::memcmp(data + at, row_.data(), bytes) != 0;
    });
  }

  bool torn(size_t check) override { return torn_.at(check); }

 private:
  /// Calls `visit(offset, bytes)` with each row's pattern in `row_`.
  template <class Visit>
  void for_each_row(const Layout& layout, uint64_t frame, Visit visit) {
    for (uint32_t index = 0; index < layout.planes.size(); ++index) {
      const Plane& plane = layout.planes[index];
      const auto words = static_cast<uint32_t>((plane.row_bytes + 3) / 4);
      row_.resize(words);
      for (uint32_t row = 0; row < plane.rows; ++row) {
        for (uint32_t column = 0; column < words; ++column) {
          row_[column] = pattern_word(static_cast<uint32_t>(frame), index, row, column);
        }
        visit(plane.offset + (row * plane.stride), plane.row_bytes);
      }
    }
  }

  std::vector<uint32_t> row_;
  std::array<bool, checks> torn_{};
};

}  // namespace

std::unique_ptr<Pattern> cpu_pattern() {
  return std::make_unique<CpuPattern>();
}

}  // namespace cudaring::kernels
