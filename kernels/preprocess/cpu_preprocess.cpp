// The kernel's twin. It scales each needed row of the frame across, and then blends those rows.
// Only fetching the samples is scalar: the compiler vectorizes every other loop.
#include <algorithm>
#include <bit>
#include <utility>
#include <vector>

#include "kernels/preprocess/preprocess.hpp"
#include "kernels/preprocess/tone_map.hpp"

// Has GCC compile a function, with all that it calls, a second time for AVX2, and choose as the
// library is loaded. That is before TSan's runtime can take a call.
#if defined(__x86_64__) && !defined(__clang__) && !defined(__SANITIZE_THREAD__)
#define ALSO_FOR_AVX2 [[gnu::target_clones("arch=x86-64-v3", "default"), gnu::flatten]]
#else
#define ALSO_FOR_AVX2
#endif

namespace cudaring::preprocess {
namespace {

/// Scaled rows are kept, since the windows of neighbouring output rows overlap.
constexpr int kept_lines = 32;

/// Rounds to the nearest, with ties to even. It has no branch, so it vectorizes with no special
/// instruction.
uint16_t float16_of(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const auto size =
      static_cast<int32_t>(std::min(bits & 0x7fffffffU, std::bit_cast<uint32_t>(65536.0F)));
  // Adding 0.5 makes the hardware round a tiny number to a multiple of 2^-24, which is a
  // subnormal's unit.
  const int32_t subnormal =
      std::bit_cast<int32_t>(std::bit_cast<float>(size) + 0.5F) - std::bit_cast<int32_t>(0.5F);
  const int32_t normal = (size - ((127 - 15) << 23) + 0xfff + ((size >> 13) & 1)) >> 13;
  return ((bits >> 16) & 0x8000U) | (size < std::bit_cast<int32_t>(0x1p-14F) ? subnormal : normal);
}

/// Leaves out the taps at the end that have no weight, as at a whole-numbered scale.
Window trimmed(Window window) {
  while (window.count > 1 && window.weight(window.count - 1) == 0) --window.count;
  return window;
}

float total_weight(const Window& window) {
  float total = 0;
  for (int tap = 0; tap < window.count; ++tap) total += window.weight(tap);
  return total;
}

/// Gives one frame's rows, converted and scaled across. A line is three planes of `width()` floats.
class LineScaler {
 public:
  void start(const Row& row, const Output& output) {
    row_ = &row;
    first_column_ = std::max(row.x.offset, 0);
    width_ = std::min(row.x.offset + row.x.resized, output.width) - first_column_;
    const auto window = [&](int i) {
      return trimmed(window_of(row.x, first_column_ + i, output.filter));
    };
    taps_ = 0;
    for (int i = 0; i < width_; ++i) taps_ = std::max(taps_, window(i).count);

    const size_t size = size_t(taps_) * width_;
    weights_.resize(size);
    offsets_.resize(size);
    for (int i = 0; i < width_; ++i) place_taps(i, window(i));
    lines_.resize(size_t{kept_lines} * 3 * width_);
    kept_.fill(-1);
  }

  /// The output's columns that the picture covers.
  [[nodiscard]] int first_column() const { return first_column_; }
  [[nodiscard]] int width() const { return width_; }

  /// Valid until the next call.
  const float* line(int y) {
    float* const line = &lines_[size_t(y % kept_lines) * 3 * width_];
    if (std::exchange(kept_[y % kept_lines], y) == y) return line;
    std::fill_n(line, 3 * width_, 0.0F);
    row_->fetch == Fetch::words ? scale<uint16_t>(y, wide_pixels_, line)
                                : scale<uint8_t>(y, pixels_, line);
    return line;
  }

 private:
  /// Bytes from the start of a row to a pixel's first sample, and to each of its other two.
  struct Offsets {
    uint32_t first, others;
  };

  void place_taps(int column, const Window& window) {
    const float total = total_weight(window);
    const auto offset = [&](int x, int component) -> uint32_t {
      return (x >> row_->components[component].x_shift) * row_->components[component].step;
    };
    for (int tap = 0; tap < taps_; ++tap) {
      const size_t index = (size_t(tap) * width_) + column;
      const int x = window.first + std::min(tap, window.count - 1);
      weights_[index] = tap < window.count ? window.weight(tap) / total : 0;
      offsets_[index] = {offset(x, 0), offset(x, 1)};
    }
  }

  /// `pixels` is room for the three samples of each tap, packed in one integer.
  template <class Sample, class Packed>
  void scale(int y, std::vector<Packed>& pixels, float* line) {
    constexpr int bits = 8 * sizeof(Sample);
    const auto sample = [&, y](int component) {
      const Component& plane = row_->components[component];
      const auto start = plane.address + (uint64_t(y >> plane.y_shift) * plane.pitch);
      return [start](uint32_t offset) -> Packed {
        return *reinterpret_cast<const Sample*>(start + offset);
      };
    };
    const auto first = sample(0);
    const auto second = sample(1);
    const auto third = sample(2);
    pixels.resize(offsets_.size());
    std::ranges::transform(offsets_, pixels.begin(), [=](Offsets at) {
      return first(at.first) | (second(at.others) << bits) | (third(at.others) << (2 * bits));
    });

    for (size_t start = 0; start < pixels.size(); start += width_) {
      add_tap<Sample>(*row_, &pixels[start], &weights_[start], width_, line, line + width_,
                      line + (2 * width_));
    }
  }

  template <class Sample, class Packed>
  static void add_tap(const Row row, const Packed* __restrict pixels,
                      const float* __restrict weights, int width, float* __restrict red,
                      float* __restrict green, float* __restrict blue) {
    constexpr int bits = 8 * sizeof(Sample);
    for (int i = 0; i < width; ++i) {
      const auto sample = [&](int s) {
        return static_cast<float>(static_cast<int>((pixels[i] >> (s * bits)) & ((1U << bits) - 1)));
      };
      const auto weighted = [&](const float* factors) {
        const float sum = factors[3] + (factors[0] * sample(0)) + (factors[1] * sample(1)) +
                          (factors[2] * sample(2));
        const float positive = sum > 0 ? sum : 0;
        return weights[i] * (positive < 1 ? positive : 1);
      };
      red[i] += weighted(row.matrix[0]);
      green[i] += weighted(row.matrix[1]);
      blue[i] += weighted(row.matrix[2]);
    }
  }

  const Row* row_ = nullptr;
  int first_column_ = 0;
  int width_ = 0;
  int taps_ = 0;
  // For each tap, for each column. A column with fewer taps has weights of 0.
  std::vector<float> weights_;
  std::vector<Offsets> offsets_;
  std::vector<uint32_t> pixels_;
  std::vector<uint64_t> wide_pixels_;
  std::vector<float> lines_;
  std::array<int, kept_lines> kept_{};  // Which row of the frame each of those lines is.
};

/// Writes one row of the batch after another.
class RowWriter {
 public:
  /// With no `row`, it writes only the border.
  ALSO_FOR_AVX2 void write(const Output& output, int index, const Row* row) {
    colours_.resize(size_t{3} * output.width);
    if (row) scaler_.start(*row, output);
    for (int y = 0; y < output.height; ++y) {
      const bool has_picture = row && covers(row->y, y);
      // The border's columns keep their colour from one line to the next.
      if (y == 0 || (!has_picture && row && covers(row->y, y - 1)))
        std::ranges::fill(colours_, output.border);
      if (has_picture) blend_lines(trimmed(window_of(row->y, y, output.filter)), output.width);
      if (has_picture && is_hdr(*row)) tone_map_line(row->hdr, output);
      switch (output.type) {
        case Type::float32: store(output, index, y, [](float value) { return value; }); break;
        case Type::float16:
          store(output, index, y, [](float value) { return float16_of(value); });
          break;
        case Type::bfloat16:
          store(output, index, y,
                [](float value) { return bfloat16_of(std::bit_cast<uint32_t>(value)); });
          break;
        case Type::uint8:
          store(output, index, y, [](float value) { return uint8_of(value); });
          break;
      }
    }
  }

 private:
  void blend_lines(const Window& window, int output_width) {
    const float total = total_weight(window);
    const int width = scaler_.width();
    for (int tap = 0; tap < window.count; ++tap) {
      const float* const line = scaler_.line(window.first + tap);
      const float weight = window.weight(tap) / total;
      const float kept = tap > 0 ? 1 : 0;
      for (int c = 0; c < 3; ++c) {
        float* const sums = &colours_[(c * output_width) + scaler_.first_column()];
        for (int i = 0; i < width; ++i)
          sums[i] = (kept * sums[i]) + (weight * line[(c * width) + i]);
      }
    }
  }

  void tone_map_line(const Hdr& hdr, const Output& output) {
    const auto plane = [&](int c) {
      return &colours_[(c * output.width) + scaler_.first_column()];
    };
    float* const red = plane(output.is_bgr ? 2 : 0);
    float* const blue = plane(output.is_bgr ? 0 : 2);
    hdr.transfer == Transfer::pq
        ? tone_map<Transfer::pq>(ToneMapper(hdr), scaler_.width(), red, plane(1), blue)
        : tone_map<Transfer::hlg>(ToneMapper(hdr), scaler_.width(), red, plane(1), blue);
  }

  template <Transfer transfer>
  static void tone_map(const ToneMapper mapper, int width, float* __restrict red,
                       float* __restrict green, float* __restrict blue) {
    for (int i = 0; i < width; ++i) {
      const Rgb signal{red[i], green[i], blue[i]};
      const Rgb sdr = transfer == Transfer::pq ? mapper.from_pq(signal) : mapper.from_hlg(signal);
      red[i] = sdr.red;
      green[i] = sdr.green;
      blue[i] = sdr.blue;
    }
  }

  template <class Encode>
  void store(const Output output, int index, int y, Encode encode) const {
    using Stored = decltype(encode(0.0F));
    const size_t width = output.width;
    const size_t plane = width * output.height;
    Stored* const start =
        reinterpret_cast<Stored*>(output.address) + (plane * output.channels * index);
    const float* const colours = colours_.data();
    const auto colour = [=](int c, size_t i) { return colours[(c * width) + i]; };
    const auto normalized = [=](float value, int c) {
      return encode((value * output.gain[c]) + output.bias[c]);
    };

    if (output.channels == 1) {
      for (size_t i = 0; i < width; ++i)
        start[(y * width) + i] = normalized(luma_of(colour(0, i), colour(1, i), colour(2, i)), 0);
    } else if (output.interleaved) {
      for (size_t i = 0; i < width; ++i) {
        for (int c = 0; c < 3; ++c)
          start[(3 * ((y * width) + i)) + c] = normalized(colour(c, i), c);
      }
    } else {
      for (int c = 0; c < 3; ++c) {
        for (size_t i = 0; i < width; ++i)
          start[(c * plane) + (y * width) + i] = normalized(colour(c, i), c);
      }
    }
  }

  LineScaler scaler_;
  std::vector<float> colours_;  // One line of the output, as three planes.
};

}  // namespace

void run_on_cpu(const Output& output, std::span<const Row> rows) {
  thread_local RowWriter writer;  // Kept for its buffers.
  for (int index = 0; index < output.rows; ++index) {
    writer.write(output, index, index < output.picture_rows ? &rows[index] : nullptr);
  }
}

}  // namespace cudaring::preprocess
