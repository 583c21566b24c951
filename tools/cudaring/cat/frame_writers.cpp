// The forms for frames that need no GStreamer.
#include <cmath>
#include <numeric>

#include "base/caps_text.hpp"
#include "base/deadline.hpp"
#include "base/fail.hpp"
#include "cat/nut.hpp"
#include "cat/samples.hpp"
#include "cat/timing.hpp"
#include "cat/writer.hpp"
#include "text.hpp"

namespace cudaring::command {
namespace {

/// Remembers what a stream's header has said, which later frames cannot change.
class FixedDescription {
 public:
  void check(const Frame& frame, const std::string& description) {
    if (description_.empty()) description_ = description;
    if (description == description_) return;
    const Layout& layout = frame.layout();
    fail(ErrorCode::incompatible,
         "The frames have changed to {} {}x{}, which this stream cannot. Start another. It has "
         "\"{}\", and they need \"{}\"",
         layout.format, layout.width, layout.height, description_, description);
  }

  [[nodiscard]] const std::string& text() const { return description_; }

 private:
  std::string description_;
};

// YUV and grey.

std::string y4m_colour_space(const formats::Format& format) {
  const unsigned depth = format.colours.depth;
  if (format.colours.order == "Y") return depth > 8 ? "mono16" : "mono";
  const Samples chroma = format.planes.count > 1 ? format.planes.others : format.planes.first;
  const char* const subsampling = chroma.y_shift > 0 ? "420" : chroma.x_shift > 0 ? "422" : "444";
  return depth > 8 ? fmt::format("{}p{}", subsampling, depth) : subsampling;
}

std::string y4m_description(const Frame& frame) {
  const Layout& layout = frame.layout();
  const formats::Format& format = readable_format_of(layout);
  if (is_rgb(format)) return "RGB";
  const std::string_view caps = frame.info().caps;
  const Fraction aspect = pixel_aspect_of(caps);
  const bool has_full_range = caps_field(caps, "colorimetry").starts_with("1:");
  return fmt::format("W{} H{} C{} A{}:{}{}", layout.width, layout.height, y4m_colour_space(format),
                     aspect.numerator, aspect.denominator,
                     has_full_range ? " XCOLORRANGE=FULL" : "");
}

/// 'p' for progressive, 't' for top field first, or 'b' for bottom field first.
char y4m_interlacing(const FrameInfo& info) {
  // Of GstVideoBufferFlags.
  constexpr uint32_t interlaced_flag = 1U << 20;
  constexpr uint32_t top_field_first_flag = 1U << 21;
  const std::string_view mode = caps_field(info.caps, "interlace-mode");
  if (mode != "interleaved" && (mode != "mixed" || (info.flags & interlaced_flag) == 0)) return 'p';
  const std::string_view order = caps_field(info.caps, "field-order");
  if (order == "top-field-first") return 't';
  if (order == "bottom-field-first") return 'b';
  return (info.flags & top_field_first_flag) != 0 ? 't' : 'b';
}

/// The frame rate to state for a stream that starts with frames at those times, the first at 0.
Fraction rate_for(std::span<const double> times, std::optional<Fraction> in_caps) {
  const double mean = times.back() > 0 ? static_cast<double>(times.size() - 1) / times.back() : 0;
  const auto fits = [&](Fraction rate) {
    // Too high a rate only repeats a frame now and then, where too low a one loses frames.
    if (rate.value() < 0.995 * mean || rate.value() > 1.03 * mean) return false;
    for (size_t n = 0; n < times.size(); ++n) {
      if (std::abs((times[n] * rate.value()) - static_cast<double>(n)) >= 0.5) return false;
    }
    return true;
  };
  if (in_caps && fits(*in_caps)) return *in_caps;
  if (constexpr double slowest = 1e-6, fastest = 1001; mean > slowest && mean < fastest) {
    const Fraction whole{static_cast<uint64_t>(std::llround(mean)), 1};
    const uint64_t period_ms = std::llround(1000 / mean);
    const Fraction by_period{1000 / std::gcd(period_ms, 1000),
                             period_ms / std::gcd(period_ms, 1000)};
    const Fraction by_rate{static_cast<uint64_t>(std::ceil(100 * mean)), 100};
    for (const Fraction rate : {whole, by_period, by_rate}) {
      if (fits(rate)) return rate;
    }
  }

  // There is no steady rate, so take one with room for the frames, and repeat them to fill it.
  constexpr double highest = 120;
  const Fraction usual = in_caps && in_caps->value() <= highest ? *in_caps : Fraction{30, 1};
  if (mean <= usual.value()) return usual;
  return {static_cast<uint64_t>(std::ceil(std::min(mean, highest))), 1};
}

/// YUV4MPEG2 has one frame rate, and no timestamps. This holds the first frames back to measure
/// that rate, and then keeps the ring's timing by repeating or leaving out frames.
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
    description_.check(frame, y4m_description(frame));
    Picture picture{{frame, clock_.time_of(frame)}, planar_samples(frame, "YUV")};
    if (has_header()) return place(std::move(picture));

    constexpr size_t most_held = 16;
    if (held_.empty()) {
      header_due_ = Deadline(std::chrono::seconds(2));
      rate_in_caps_ = caps_fraction(frame.info().caps, "framerate");
    }
    if (interlacing_ == 'p') interlacing_ = y4m_interlacing(frame.info());
    held_.push_back(std::move(picture));
    if (held_.size() == most_held) flush();
  }

  [[nodiscard]] Timeout patience() const override {
    return held_.empty() ? forever : header_due_.remaining();
  }

  void flush() override {
    if (held_.empty()) return;
    std::vector<Picture> first = std::exchange(held_, {});
    std::vector<double> times(first.size());
    std::ranges::transform(first, times.begin(),
                           [](const Picture& each) { return each.arrival.time; });
    const Fraction rate = rate_for(times, rate_in_caps_);
    period_ = 1 / rate.value();
    write_out(fmt::format("YUV4MPEG2 {} F{}:{} I{}\n", description_.text(), rate.numerator,
                          rate.denominator, interlacing_));
    for (Picture& picture : first) place(std::move(picture));
  }

 private:
  struct Picture {
    Arrival arrival;
    std::string samples;
  };

  [[nodiscard]] bool has_header() const { return period_ > 0; }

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

  // Until the header is written.
  std::vector<Picture> held_;
  Deadline header_due_;
  std::optional<Fraction> rate_in_caps_;
  char interlacing_ = 'p';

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
    description_.check(frame, fmt::format("{}x{} {}-bit {}", layout.width, layout.height, depth,
                                          is_rgb(format) ? "RGB" : "YUV"));
    if (!stream_) {
      // FFmpeg's rgb24, or its gbrp10le and the like.
      const std::string fourcc =
          depth == 8 ? std::string{'R', 'G', 'B', 24} : std::string{'G', '3', 0, char(depth)};
      stream_.emplace(NutStream::Video{fourcc, layout.width, layout.height,
                                       pixel_aspect_of(frame.info().caps)});
    }
    const double time = clock_.time_of(frame);
    stream_->write(depth == 8 ? interleaved_rgb(frame) : planar_samples(frame, "GBR"), time, time,
                   true);
  }

 private:
  FixedDescription description_;
  FrameClock clock_;
  std::optional<NutStream> stream_;
};

class PpmWriter final : public Writer<Frame> {
 public:
  void write(Frame& frame) override {
    const Layout& layout = frame.layout();
    const formats::Format& format = readable_format_of(layout);
    description_.check(frame, is_rgb(format) ? "RGB" : "YUV");
    write_out(fmt::format("P6\n{} {}\n{}\n", layout.width, layout.height,
                          (1U << format.colours.depth) - 1));
    write_out(interleaved_rgb(frame));
  }

 private:
  FixedDescription description_;
};

}  // namespace

std::unique_ptr<Writer<Frame>> make_frame_writer(const Layout& layout, WriterOptions options) {
  if (!is_rgb(readable_format_of(layout))) return std::make_unique<Y4mWriter>(options);
  if (options.raw) return std::make_unique<PpmWriter>();
  return std::make_unique<NutRgbWriter>();
}

}  // namespace cudaring::command
