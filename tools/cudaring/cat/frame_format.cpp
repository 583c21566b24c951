#include "cat/frame_format.hpp"

#include <cstring>

#include "base/caps_text.hpp"
#include "base/fail.hpp"
#include "base/formats.hpp"

namespace cudaring::command {
namespace {

/// Where the samples of one letter of a format, such as its Y, lie in a frame in host memory.
struct Component {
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

Component component_of(char letter, const formats::Format& format, Frame& frame) {
  const std::string_view order = format.colours.order;
  const size_t place = order.find(letter);
  const size_t plane_index = std::ranges::count(order.substr(0, place), ' ');
  const size_t channel = place - (order.rfind(' ', place) + 1);
  const Samples samples = plane_index == 0 ? format.planes.first : format.planes.others;
  const size_t in_a_group = std::ranges::count(order, letter);  // YUY2 has two of Y.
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

/// Appends the components' samples, interleaved. They have one size.
template <class Sample>
void append_as(std::string& out, std::span<const Component> components, bool big_endian) {
  const size_t columns = components[0].columns;
  const size_t rows = components[0].rows;
  const size_t step = components.size() * sizeof(Sample);
  size_t start = out.size();
  out.resize(start + (columns * rows * step));
  for (const Component component : components) {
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

std::string y4m_colour_space(const formats::Format& format) {
  const unsigned depth = format.colours.depth;
  if (format.colours.order == "Y") return depth > 8 ? "mono16" : "mono";
  const Samples chroma = format.planes.count > 1 ? format.planes.others : format.planes.first;
  const char* const subsampling = chroma.y_shift > 0 ? "420" : chroma.x_shift > 0 ? "422" : "444";
  return depth > 8 ? fmt::format("{}p{}", subsampling, depth) : subsampling;
}

/// A fraction in the caps, with a colon.
std::string y4m_ratio(std::string_view caps, std::string_view field, const char* otherwise) {
  unsigned over = 0;
  unsigned under = 0;
  // NOLINTNEXTLINE(bugprone-unchecked-string-to-number-conversion): nine digits cannot overflow
  std::sscanf(std::string(caps_field(caps, field)).c_str(), "%9u/%9u", &over, &under);
  return over > 0 && under > 0 ? fmt::format("{}:{}", over, under) : otherwise;
}

std::string y4m_header(const std::string& kind, std::string_view caps) {
  const bool has_full_range = caps_field(caps, "colorimetry").starts_with("1:");
  return fmt::format("YUV4MPEG2 {} F{} Ip A{}{}\n", kind, y4m_ratio(caps, "framerate", "30:1"),
                     y4m_ratio(caps, "pixel-aspect-ratio", "1:1"),
                     has_full_range ? " XCOLORRANGE=FULL" : "");
}

}  // namespace

std::string FrameFormat::operator()(Frame& frame) {
  const Layout& layout = frame.layout();
  const formats::Format* const format = formats::find(layout.format);
  if (!format || format->colours.order.empty()) {
    fail(ErrorCode::incompatible, "ffmpeg reads no stream of {}",
         frame.tensor() ? "tensors" : layout.format + " frames");
  }
  const bool is_rgb = format->colours.order.find('R') != std::string_view::npos;
  const std::string kind =
      is_rgb ? "RGB"
             : fmt::format("W{} H{} C{}", layout.width, layout.height, y4m_colour_space(*format));
  const bool is_first = kind_.empty();
  if (!is_first && kind != kind_) {
    fail(ErrorCode::incompatible,
         "The frames have changed to {} {}x{}, which this stream cannot. Start another",
         layout.format, layout.width, layout.height);
  }
  kind_ = kind;

  Frame download;
  if (frame.memory() != Memory::host)
    download = frame.clone_as(in_memory(layout, Memory::host), Memory::host);
  std::vector<Component> components;
  for (const char letter : std::string_view("RGBYUV")) {
    if (format->colours.order.find(letter) == std::string_view::npos) continue;
    components.push_back(component_of(letter, *format, download ? download : frame));
  }

  const auto append = format->colours.depth > 8 ? append_as<uint16_t> : append_as<uint8_t>;
  std::string out;
  if (is_rgb) {
    out = fmt::format("P6\n{} {}\n{}\n", layout.width, layout.height,
                      (1U << format->colours.depth) - 1);
    append(out, components, true);
  } else {
    out = (is_first ? y4m_header(kind, frame.info().caps) : "") + "FRAME\n";
    for (const Component& plane : components) append(out, {&plane, 1}, false);
  }
  return out;
}

}  // namespace cudaring::command
