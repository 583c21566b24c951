// The output formats for frames that need no GStreamer.
#include <cmath>

#include "base/caps_text.hpp"
#include "cat/description.hpp"
#include "cat/frame_rate.hpp"
#include "cat/nut.hpp"
#include "cat/samples.hpp"
#include "cat/timing.hpp"
#include "cat/writer.hpp"
#include "text.hpp"

namespace cudaring::command {
namespace {

/// Warns once if the frames are HDR, since none of these formats can name a transfer function.
class HdrWarning {
 public:
  void check(const Frame& frame) {
    const batch::Colorimetry colours = colours_of(frame, readable_format_of(frame.layout()));
    if (colours.transfer == preprocess::Transfer::sdr || std::exchange(has_warned_, true)) return;
    say(
        fmt::format("cudaring: the frames are HDR ({}), and this stream cannot say so. A player "
                    "will show wrong colours. --format matroska keeps the tags",
                    transfer_name(colours)));
  }

 private:
  bool has_warned_ = false;
};

// YUV and grey.

std::string y4m_colour_space(const formats::Format& format, bool adds_chroma) {
  const unsigned depth = format.colours.depth;
  if (adds_chroma) return depth > 8 ? "420p16" : "420";
  if (format.colours.order == "Y") return depth > 8 ? "mono16" : "mono";
  const Samples chroma = format.planes.count > 1 ? format.planes.others : format.planes.first;
  const char* const subsampling = chroma.y_shift > 0 ? "420" : chroma.x_shift > 0 ? "422" : "444";
  return depth > 8 ? fmt::format("{}p{}", subsampling, depth) : subsampling;
}

std::string y4m_description(const Frame& frame, const formats::Format& format, bool adds_chroma) {
  if (is_rgb(format)) return "RGB";
  const Layout& layout = frame.layout();
  const Fraction aspect = pixel_aspect_of(frame.info().caps);
  // With no tag, YUV is limited and grey is full.
  const char* range = is_limited_grey(frame, format) ? " XCOLORRANGE=LIMITED" : "";
  if (batch::is_yuv(format) && colours_of(frame, format).range == batch::Colorimetry::Range::full)
    range = " XCOLORRANGE=FULL";
  return fmt::format("W{} H{} C{} A{}:{}{}", layout.width, layout.height,
                     y4m_colour_space(format, adds_chroma), aspect.numerator, aspect.denominator,
                     range);
}

/// The U and V planes of 4:2:0 with no colour.
std::string neutral_chroma(const Layout& layout, const formats::Format& format) {
  const size_t bytes = format.planes.first.bytes;
  std::string planes(2 * bytes * ((layout.width + 1) / 2) * ((layout.height + 1) / 2), '\0');
  for (size_t high_byte = bytes - 1; high_byte < planes.size(); high_byte += bytes)
    planes[high_byte] = '\x80';
  return planes;
}

/// YUV4MPEG2 has one frame rate, and no timestamps. This keeps the ring's timing by repeating or
/// leaving out frames.
class Y4mWriter final : public Writer<Frame> {
 public:
  explicit Y4mWriter(WriterOptions options) : options_(options) {}

  ~Y4mWriter() override {
    if (too_early_ == 0) return;
    say(
        fmt::format("cudaring: {} frames came faster than the stream's {:.5g} a second, and {}. "
                    "--format matroska keeps every frame and timestamp",
                    too_early_, 1 / period_, options_.lossless ? "play late" : "were left out"));
  }

  void write(Frame& frame) override {
    const formats::Format& format = readable_format_of(frame.layout());
    const bool adds_chroma = !options_.raw && is_limited_grey(frame, format);
    description_.check(frame, y4m_description(frame, format, adds_chroma));
    hdr_.check(frame);
    if (field_order_ == FieldOrder::progressive) field_order_ = field_order_of(frame.info());
    const double time = clock_.time_of(frame);
    Picture picture{{frame, time}, planar_samples(frame, "YUV")};
    if (adds_chroma) picture.samples += neutral_chroma(frame.layout(), format);
    meter_.add(std::move(picture), time, frame.info().caps);
  }

  [[nodiscard]] Timeout patience() const override { return meter_.patience(); }
  void flush() override { meter_.flush(); }

 private:
  struct Picture {
    Arrival arrival;
    std::string samples;
  };

  void write_header(Fraction rate) {
    period_ = 1 / rate.value();
    write_out(fmt::format("YUV4MPEG2 {} F{}:{} I{}\n", description_.text(), rate.numerator,
                          rate.denominator, static_cast<char>(field_order_)));
  }

  void place(Picture picture) {
    const double gap = options_.raw ? 0 : gaps_.gap_before(picture.arrival);
    for (int64_t repeats = std::llround(gap / period_); repeats > 0; --repeats) write_last();
    last_ = std::move(picture.samples);

    constexpr double jitter_seconds = 0.2;
    const bool is_too_early = gap < -(period_ + jitter_seconds);
    if (is_too_early) ++too_early_;
    if (!is_too_early || options_.lossless) write_last();
  }

  void write_last() {
    write_out("FRAME\n");
    write_out(last_);
    gaps_.add(period_);
  }

  const WriterOptions options_;
  FixedDescription description_;
  FrameClock clock_;
  GapMeter gaps_;
  HdrWarning hdr_;
  FieldOrder field_order_ = FieldOrder::progressive;  // From the first interlaced frame.
  RateMeter<Picture> meter_{[this](Fraction rate) { write_header(rate); },
                            [this](Picture picture) { place(std::move(picture)); }};

  double period_ = 0;
  std::string last_;
  uint64_t too_early_ = 0;
};

// RGB.

class NutRgbWriter final : public Writer<Frame> {
 public:
  void write(Frame& frame) override {
    const Layout& layout = frame.layout();
    const formats::Format& format = readable_format_of(layout);
    const unsigned depth = format.colours.depth;
    const Fraction aspect = pixel_aspect_of(frame.info().caps);
    description_.check(
        frame, fmt::format("{}x{} {}-bit {}, pixel aspect {:.4g}", layout.width, layout.height,
                           depth, is_rgb(format) ? "RGB" : "YUV", aspect.value()));
    if (!stream_) {
      // FFmpeg's rgb24, or its gbrp10le and the like.
      const std::string fourcc =
          depth == 8 ? std::string{'R', 'G', 'B', 24} : std::string{'G', '3', 0, char(depth)};
      stream_.emplace(NutStream::Video{fourcc, layout.width, layout.height, aspect});
    }
    hdr_.check(frame);
    const double time = clock_.time_of(frame);
    stream_->write(
        {depth == 8 ? interleaved_rgb(frame) : planar_samples(frame, "GBR"), time, time, true},
        frame.info().caps);
  }

  [[nodiscard]] Timeout patience() const override {
    return stream_ ? stream_->patience() : forever;
  }

  void flush() override {
    if (stream_) stream_->flush();
  }

 private:
  FixedDescription description_;
  HdrWarning hdr_;
  FrameClock clock_;
  std::optional<NutStream> stream_;
};

class PpmWriter final : public Writer<Frame> {
 public:
  void write(Frame& frame) override {
    const Layout& layout = frame.layout();
    const formats::Format& format = readable_format_of(layout);
    description_.check(frame, is_rgb(format) ? "RGB" : "YUV");
    hdr_.check(frame);
    write_out(fmt::format("P6\n{} {}\n{}\n", layout.width, layout.height,
                          (1U << format.colours.depth) - 1));
    write_out(interleaved_rgb(frame));
  }

 private:
  FixedDescription description_;
  HdrWarning hdr_;
};

}  // namespace

std::unique_ptr<Writer<Frame>> make_frame_writer(const Layout& layout, WriterOptions options) {
  if (!is_rgb(readable_format_of(layout))) return std::make_unique<Y4mWriter>(options);
  if (options.raw) return std::make_unique<PpmWriter>();
  return std::make_unique<NutRgbWriter>();
}

}  // namespace cudaring::command
