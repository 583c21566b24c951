#include "record/audio_reader.hpp"

#include "base/caps_text.hpp"
#include "gst/gobject/buffers.hpp"
#include "gst/metadata/peer_text.hpp"
#include "record/mp4_file.hpp"

namespace cudaring::command {
namespace {

using gst::Ref;

/// A gap up to this is filled with silence, for players that ignore timestamps.
constexpr int64_t longest_silence_ns = 3600 * second;

/// The audio that both mp4mux and qtmux accept, and that any player reads.
constexpr const char* plain_audio =
    "audio/mpeg,mpegversion=1; audio/mpeg,mpegversion=4,stream-format=raw; audio/x-ac3; "
    "audio/x-opus";

/// @return The encoder's delay. It prepends a block of silence, and does not adjust its timestamps.
int64_t append_aac_encoder(gst::Elements& chain, const GstCaps* caps) {
  const std::string_view type = gst::media_type_in(caps);
  if (type != "audio/x-raw" &&
      !gst::append_best(chain, gst::factories_for(GST_ELEMENT_FACTORY_TYPE_DECODER, caps))) {
    fail(ErrorCode::incompatible, "GStreamer has no decoder for {}, which MP4 cannot hold as it is",
         type);
  }
  // audiorate adds or drops samples if the camera's real rate differs from its nominal rate.
  for (const char* const name : {"audioconvert", "audiorate", "audioresample", "avenc_aac"})
    chain.push_back(gst::make_element(name));
  g_object_set(chain.end()[-3].get(), "skip-to-first", TRUE, nullptr);
  constexpr int64_t block_samples = 1024;
  int rate = 0;
  gst_structure_get_int(gst_caps_get_structure(caps, 0), "rate", &rate);
  return rate > 0 ? block_samples * second / rate : 0;
}

}  // namespace

const AudioSample* AudioReader::peek(Deadline deadline) {
  while (samples_.empty()) {
    const Packet packet = packets_.next(deadline.remaining());
    if (!packet) return nullptr;
    if (packet.info().present_time_ns < retry_ns_) continue;
    try {
      convert(packet);
      coverage_.add(packet.info().present_time_ns);
    } catch (const Error& error) {
      converter_.reset();
      error_ = error.what();
      retry_ns_ = packet.info().present_time_ns + second;
    }
  }
  return &samples_.front();
}

AudioSample AudioReader::pop() {
  AudioSample sample = std::move(samples_.front());
  samples_.pop_front();
  return sample;
}

bool AudioReader::fill_until(int64_t time_ns) {
  if (!converter_ || encoder_delay_ns_ == 0) return false;
  if (time_ns > last_ns_) converter_->push_gap(time_ns);
  return true;
}

void AudioReader::drain() {
  try {
    if (converter_) converter_->drain();
  } catch (const Error& error) {
    error_ = error.what();
  }
  converter_.reset();
}

void AudioReader::convert(const Packet& packet) {
  const FrameInfo& info = packet.info();
  const int64_t step_ns = info.present_time_ns - std::exchange(last_ns_, info.present_time_ns);
  if (!converter_ || info.caps != caps_text_ || step_ns > longest_silence_ns)
    start_converter(packet);
  Ref<GstBuffer> buffer = gst::copy_to_buffer(packet.data());
  buffer->pts = info.present_time_ns;
  buffer->duration = info.duration_ns;
  if (converter_) converter_->push(std::move(buffer), input_caps_);
}

/// Compressed audio frames cannot be stretched. A frame within one duration of the last frame's end
/// is moved to that end. An earlier frame is dropped, which keeps audio and video in sync.
void AudioReader::add_sample(Ref<GstBuffer> buffer) {
  if (!GST_BUFFER_PTS_IS_VALID(buffer.get())) return;
  const int64_t duration_ns = std::clamp<int64_t>(int64_t(buffer->duration), 0, second);
  int64_t time_ns = std::max<int64_t>(int64_t(buffer->pts) - encoder_delay_ns_, 0);
  if (time_ns < next_ns_ - duration_ns) return;
  if (time_ns < next_ns_ + duration_ns) time_ns = next_ns_;
  next_ns_ = time_ns + duration_ns;
  buffer = gst::writable(std::move(buffer));
  buffer->pts = buffer->dts = time_ns;
  samples_.push_back({std::move(buffer), output_caps_});
}

void AudioReader::start_converter(const Packet& packet) {
  converter_.reset();
  caps_text_ = packet.info().caps;
  input_caps_ = gst::parse_fixed_caps(caps_text_);
  gst::Elements chain;
  gst::append_best(chain, gst::factories_for(GST_ELEMENT_FACTORY_TYPE_PARSER, input_caps_.get()));
  const Ref accepted(gst_caps_from_string(plain_audio));
  const bool fits = fits_once_parsed(input_caps_.get(), accepted.get()) &&
                    caps_field(caps_text_, "stream-format") != "loas";
  encoder_delay_ns_ = fits ? 0 : append_aac_encoder(chain, input_caps_.get());
  if (chain.empty()) chain.push_back(gst::make_element("identity"));

  converter_.emplace(
      chain, gst::ElementChain::Output{
                 .accepted = accepted,
                 .on_caps = [this](GstCaps* caps) { output_caps_ = Ref<GstCaps>::share(caps); },
                 .on_buffer = [this](Ref<GstBuffer> buffer) { add_sample(std::move(buffer)); }});
}

}  // namespace cudaring::command
