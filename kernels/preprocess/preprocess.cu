// Converts, scales, borders and normalizes every row of a batch in one launch. It reads the frames
// in place, and each pixel is converted to RGB and clamped before it is blended. HDR rows have
// kernels of their own, so that SDR's need no registers and no branch for the tone mapping.
#include "job.hpp"
#include "tone_map.hpp"

#define DEVICE __device__ __forceinline__

namespace cudaring::preprocess {
namespace {

struct Colour {
  float values[3];
};
using Tile = Colour[tile_height][tile_width];

// Reading.

/// A byte becomes a float by being put in the mantissa of this one, which is several times quicker
/// than a conversion. The colour matrix takes it out again.
constexpr float byte_bias = 32768;
DEVICE float biased(unsigned bytes, int which) {
  return __uint_as_float(__byte_perm(bytes, 0x47000000U, 0x7404U | (which << 4)));
}

/// Gives the colours of a frame's pixels.
template <Fetch fetch>
class Reader {
 public:
  /// Where a row of pixels starts, in each component.
  struct Line {
    const unsigned char* starts[3];
  };

  DEVICE explicit Reader(const Row& row) : row_(row) {
    const float bias = fetch == Fetch::words ? 0 : byte_bias;
    for (int c = 0; c < 3; ++c) {
      const float* const factors = row.matrix[c];
      offsets_[c] = factors[3] - bias * (factors[0] + factors[1] + factors[2]);
    }
  }

  DEVICE Line line(int y) const {
    Line line;
    for (int c = 0; c < 3; ++c) {
      const Component& component = row_.components[c];
      const unsigned index = y >> (has_pairs ? c > 0 : component.y_shift);
      line.starts[c] = reinterpret_cast<const unsigned char*>(component.address +
                                                              1ULL * index * component.pitch);
    }
    return line;
  }

  DEVICE Colour at(const Line& line, unsigned x) const {
    float samples[3];
    if constexpr (has_pairs) {
      constexpr int first = fetch == Fetch::pairs ? 1 : 2;
      const unsigned pair = __ldg(address_of<unsigned short>(line, first, x / 2));
      samples[0] = biased(__ldg(address_of<unsigned char>(line, 0, x)), 0);
      for (int c = 1; c < 3; ++c) samples[c] = biased(pair, c != first);
    } else {
      for (int c = 0; c < 3; ++c) {
        const unsigned index = x >> row_.components[c > 0].x_shift;
        samples[c] = fetch == Fetch::bytes
                         ? biased(__ldg(address_of<unsigned char>(line, c, index)), 0)
                         : __ldg(address_of<unsigned short>(line, c, index));
      }
    }
    Colour colour;
    for (int c = 0; c < 3; ++c) {
      float sum = offsets_[c];
      for (int s = 0; s < 3; ++s) {
        const bool is_zero = has_pairs && ((c == 0 && s == 2) || (c == 2 && s == 1));
        if (!is_zero) sum = fmaf(row_.matrix[c][s], samples[s], sum);
      }
      colour.values[c] = __saturatef(sum);
    }
    return colour;
  }

 private:
  static constexpr bool has_pairs = fetch == Fetch::pairs || fetch == Fetch::swapped_pairs;

  template <class Sample>
  DEVICE const Sample* address_of(const Line& line, int c, unsigned index) const {
    return reinterpret_cast<const Sample*>(line.starts[c] +
                                           1ULL * index * row_.components[c > 0].step);
  }

  const Row& row_;
  float offsets_[3];
};

// Scaling.

/// The two pixels that linear interpolation blends, and the share of the second.
struct Neighbours {
  int first, second;
  float share;
};

/// They lie within the axis's own pixels, whether or not the picture covers `pixel`.
DEVICE Neighbours neighbours_of(const Axis& axis, int pixel) {
  const float position = fminf(fmaxf(centre_of(axis, pixel) - 0.5F, 0), axis.count - 1);
  // Adding 2^23 and rounding down leaves the whole part in the mantissa, with no slow conversion.
  const float shifted = __fadd_rd(position, 8388608.0F);
  const int whole = __float_as_int(shifted) & 0x7fffff;
  return {axis.first + whole, axis.first + min(whole + 1, axis.count - 1),
          position - (shifted - 8388608.0F)};
}

DEVICE void add(Colour& sum, float weight, const Colour& colour) {
  for (int c = 0; c < 3; ++c) sum.values[c] = fmaf(weight, colour.values[c], sum.values[c]);
}

/// Filter::linear. Nothing branches between the loads, so all of a tile's are in flight at once.
struct Linear {
  template <class Frame>
  static DEVICE void sample(const Frame& frame, const Row& row, Filter, int x, int y, Tile& tile) {
    Neighbours across[tile_width];
#pragma unroll
    for (int i = 0; i < tile_width; ++i) across[i] = neighbours_of(row.x, x + i);
#pragma unroll
    for (int j = 0; j < tile_height; ++j) {
      const Neighbours down = neighbours_of(row.y, y + j);
      const auto upper = frame.line(down.first);
      const auto lower = frame.line(down.second);
#pragma unroll
      for (int i = 0; i < tile_width; ++i) {
        const auto [left, right, share] = across[i];
        const float both = share * down.share;
        Colour colour{};
        add(colour, (1 - down.share) - (share - both), frame.at(upper, left));
        add(colour, share - both, frame.at(upper, right));
        add(colour, down.share - both, frame.at(lower, left));
        add(colour, both, frame.at(lower, right));
        if (covers(row.x, x + i) && covers(row.y, y + j)) tile[j][i] = colour;
      }
    }
  }
};

/// Any filter, by a loop over each pixel's window.
struct Windowed {
  template <class Frame>
  static DEVICE Colour average(const Frame& frame, const Window& across, const Window& down) {
    Colour sum{};
    float total = 0;
    for (int j = 0; j < down.count; ++j) {
      const auto line = frame.line(down.first + j);
      for (int i = 0; i < across.count; ++i) {
        const float weight = down.weight(j) * across.weight(i);
        add(sum, weight, frame.at(line, across.first + i));
        total += weight;
      }
    }
    for (float& value : sum.values) value /= total;
    return sum;
  }

  template <class Frame>
  static DEVICE void sample(const Frame& frame, const Row& row, Filter filter, int x, int y,
                            Tile& tile) {
#pragma unroll 1
    for (int n = 0; n < tile_width * tile_height; ++n) {
      const int i = n % tile_width;
      const int j = n / tile_width;
      if (!covers(row.x, x + i) || !covers(row.y, y + j)) continue;
      tile[j][i] = average(frame, window_of(row.x, x + i, filter), window_of(row.y, y + j, filter));
    }
  }
};

/// Tone-maps the pixels of a scaled tile that show the picture.
DEVICE void tone_map(const Row& row, bool is_bgr, int x, int y, Tile& tile) {
  const ToneMapper mapper(row.hdr);
#pragma unroll 1
  for (int n = 0; n < tile_width * tile_height; ++n) {
    const int i = n % tile_width;
    const int j = n / tile_width;
    if (!covers(row.x, x + i) || !covers(row.y, y + j)) continue;
    float* const values = tile[j][i].values;
    float& red = values[is_bgr ? 2 : 0];
    float& blue = values[is_bgr ? 0 : 2];
    const Rgb signal{red, values[1], blue};
    const Rgb sdr =
        row.hdr.transfer == Transfer::pq ? mapper.from_pq(signal) : mapper.from_hlg(signal);
    red = sdr.red;
    values[1] = sdr.green;
    blue = sdr.blue;
  }
}

// Writing.

DEVICE unsigned short float16_of(float value) {
  unsigned short bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}

/// As many values as a tile is wide, which are stored with one instruction.
template <class Stored>
struct alignas(tile_width * sizeof(Stored)) Run {
  Stored values[tile_width];
};

/// Writes the part of a tile that lies within the output. `encode` makes a stored value of a float.
template <class Encode>
DEVICE void store(const Output& out, int x, int y, const Tile& tile, Encode encode) {
  using Stored = decltype(encode(0.0F));
  const bool aligned = out.width % tile_width == 0 && out.address % sizeof(Run<Stored>) == 0;
  const auto put = [&](Stored* target, const Run<Stored>& run, int count) {
    if (aligned) {
      *reinterpret_cast<Run<Stored>*>(target) = run;
      return;
    }
#pragma unroll
    for (int i = 0; i < tile_width; ++i) {
      if (i < count) target[i] = run.values[i];
    }
  };
  const auto normalized = [&](float value, int c) {
    return encode(fmaf(value, out.gain[c], out.bias[c]));
  };

  // A tensor's row has under 2^32 values, so only its start needs 64 bits.
  const unsigned plane = out.width * out.height;
  Stored* const start =
      reinterpret_cast<Stored*>(out.address) + 1ULL * blockIdx.z * (plane * out.channels);
  const int columns = out.width - x;
#pragma unroll
  for (int j = 0; j < tile_height; ++j) {
    if (y + j >= out.height) break;
    const unsigned pixel = (y + j) * out.width + x;
    const Colour* const line = tile[j];
    Run<Stored> run;
    if (out.channels == 1) {
      for (int i = 0; i < tile_width; ++i) {
        run.values[i] =
            normalized(luma_of(line[i].values[0], line[i].values[1], line[i].values[2]), 0);
      }
      put(start + pixel, run, columns);
    } else if (out.interleaved) {
#pragma unroll
      for (int first = 0; first < 3 * tile_width; first += tile_width) {
#pragma unroll
        for (int n = first; n < first + tile_width; ++n)
          run.values[n - first] = normalized(line[n / 3].values[n % 3], n % 3);
        put(start + (3 * pixel + first), run, 3 * columns - first);
      }
    } else {
#pragma unroll
      for (int c = 0; c < 3; ++c) {
        for (int i = 0; i < tile_width; ++i) run.values[i] = normalized(line[i].values[c], c);
        put(start + (c * plane + pixel), run, columns);
      }
    }
  }
}

/// Whether any of `count` output pixels from `first` on shows the picture.
DEVICE bool touches(const Axis& axis, int first, int count) {
  return first + count > axis.offset && first < axis.offset + axis.resized;
}

/// Makes this thread's tile. All the threads of a block take the same way through each switch.
template <class Sampler, bool hdr = false>
DEVICE void make_tile(const Output& out, const Row* rows) {
  const int x = (blockIdx.x * block_width + threadIdx.x) * tile_width;
  const int y = (blockIdx.y * block_height + threadIdx.y) * tile_height;
  if (x >= out.width || y >= out.height) return;

  Tile tile;
  for (auto& line : tile) {
    for (Colour& colour : line) colour = {{out.border, out.border, out.border}};
  }
  if (static_cast<int>(blockIdx.z) < out.picture_rows) {
    const Row row = rows[blockIdx.z];
    if (touches(row.x, x, tile_width) && touches(row.y, y, tile_height)) {
      const auto sample = [&](const auto& frame) {
        Sampler::sample(frame, row, out.filter, x, y, tile);
      };
      switch (row.fetch) {
        case Fetch::pairs: sample(Reader<Fetch::pairs>(row)); break;
        case Fetch::swapped_pairs: sample(Reader<Fetch::swapped_pairs>(row)); break;
        case Fetch::bytes: sample(Reader<Fetch::bytes>(row)); break;
        case Fetch::words: sample(Reader<Fetch::words>(row)); break;
      }
      if constexpr (hdr) tone_map(row, out.is_bgr, x, y, tile);
    }
  }

  switch (out.type) {
    case Type::float32: store(out, x, y, tile, [](float value) { return value; }); break;
    case Type::float16:
      store(out, x, y, tile, [](float value) { return float16_of(value); });
      break;
    case Type::bfloat16:
      store(out, x, y, tile, [](float value) { return bfloat16_of(__float_as_uint(value)); });
      break;
    case Type::uint8: store(out, x, y, tile, [](float value) { return uint8_of(value); }); break;
  }
}

/// For a launch over the picture rows alone. It leaves the SDR rows as they are.
DEVICE void make_hdr_tile(const Output& out, const Row* rows) {
  if (is_hdr(rows[blockIdx.z])) make_tile<Windowed, true>(out, rows);
}

}  // namespace

// `blocks` is how many have to fit on a multiprocessor at once, which caps the registers.
#define KERNEL(blocks) \
  extern "C" __global__ __launch_bounds__(block_width* block_height, blocks) void

KERNEL(8) linear_inline(const Output out, const InlineRows table) {
  make_tile<Linear>(out, table.rows);
}

KERNEL(5) linear_table(const Output out, const Row* __restrict__ rows) {
  make_tile<Linear>(out, rows);
}

KERNEL(5) windowed_inline(const Output out, const InlineRows table) {
  make_tile<Windowed>(out, table.rows);
}

KERNEL(5) windowed_table(const Output out, const Row* __restrict__ rows) {
  make_tile<Windowed>(out, rows);
}

KERNEL(5) hdr_inline(const Output out, const InlineRows table) {
  make_hdr_tile(out, table.rows);
}

KERNEL(5) hdr_table(const Output out, const Row* __restrict__ rows) {
  make_hdr_tile(out, rows);
}

}  // namespace cudaring::preprocess
