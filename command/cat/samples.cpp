#include "cat/samples.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/fail.hpp"

namespace cudaring::command {
namespace {

/// Where the samples of one component, such as Y, lie in a frame in host memory.
struct SampleGrid {
  const std::byte* first;
  size_t step, stride;  // In bytes.
  size_t columns, rows;
  unsigned shift;

  template <class Sample>
  [[nodiscard]] Sample at(size_t x, size_t y) const {
    Sample value = 0;
    std::memcpy(&value, first + (y * stride) + (x * step), sizeof value);
    return value >> shift;
  }
};

SampleGrid component_of(char letter, const formats::Format& format, Frame& frame) {
  const std::string_view order = format.colours.order;
  const size_t place = order.find(letter);
  const size_t plane_index = std::ranges::count(order.substr(0, place), ' ');
  const size_t channel = place - (order.rfind(' ', place) + 1);
  const Samples samples = plane_index == 0 ? format.planes.first : format.planes.others;
  const size_t in_a_group = std::ranges::count(order, letter);  // YUY2 has two Y samples.
  const Layout& layout = frame.layout();
  const Plane& plane = layout.planes.at(plane_index);
  const auto shrunk = [](size_t pixels, unsigned shift) {
    return (pixels + (1U << shift) - 1) >> shift;
  };
  return {frame.read_on() + plane.offset + (channel * samples.bytes),
          size_t{samples.bytes} * samples.channels / in_a_group,
          plane.stride,
          in_a_group > 1 ? layout.width : shrunk(layout.width, samples.x_shift),
          shrunk(layout.height, samples.y_shift),
          format.colours.shift};
}

/// Appends the components' samples, interleaved. All components have the same dimensions.
template <class Sample>
void append_as(std::string& out, std::span<const SampleGrid> components, bool big_endian) {
  const size_t columns = components[0].columns;
  const size_t rows = components[0].rows;
  const size_t step = components.size() * sizeof(Sample);
  size_t start = out.size();
  out.resize(start + (columns * rows * step));
  for (const SampleGrid component : components) {
    char* to = out.data() + std::exchange(start, start + sizeof(Sample));
    for (size_t y = 0; y < rows; ++y) {
      for (size_t x = 0; x < columns; ++x, to += step) {
        auto value = component.at<Sample>(x, y);
        if (sizeof value == 2 && big_endian) value = __builtin_bswap16(value);
        std::memcpy(to, &value, sizeof value);
      }
    }
  }
}

enum class Packing : uint8_t { planar, interleaved };

std::string packed_samples(Frame& frame, std::string_view letters, Packing packing) {
  const formats::Format& format = readable_format_of(frame.layout());
  Frame download;
  if (frame.memory() != Memory::host)
    download = frame.clone_as(in_memory(frame.layout(), Memory::host), Memory::host);
  std::vector<SampleGrid> components;
  for (const char letter : letters) {
    if (format.colours.order.find(letter) == std::string_view::npos) continue;
    components.push_back(component_of(letter, format, download ? download : frame));
  }

  const auto append = format.colours.depth > 8 ? append_as<uint16_t> : append_as<uint8_t>;
  std::string out;
  if (packing == Packing::interleaved) {
    append(out, components, true);
  } else {
    for (const SampleGrid& plane : components) append(out, {&plane, 1}, false);
  }
  return out;
}

}  // namespace

const formats::Format& readable_format_of(const Layout& layout) {
  const formats::Format* const format = formats::find(layout.format);
  if (!format || format->colours.order.empty()) {
    fail(ErrorCode::incompatible, "ffmpeg reads no stream of {}",
         layout.format == tensor_format ? "tensors" : layout.format + " frames");
  }
  return *format;
}

bool is_rgb(const formats::Format& format) {
  return format.colours.order.find('R') != std::string_view::npos;
}

std::string planar_samples(Frame& frame, std::string_view letters) {
  return packed_samples(frame, letters, Packing::planar);
}

std::string interleaved_rgb(Frame& frame) {
  return packed_samples(frame, "RGB", Packing::interleaved);
}

}  // namespace cudaring::command
