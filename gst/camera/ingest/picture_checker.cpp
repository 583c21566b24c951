#include "gst/camera/ingest/picture_checker.hpp"

#include "cudaring/packets.hpp"
#include "gst/gobject/buffers.hpp"
#include "gst/gobject/element_chain.hpp"

namespace cudaring::camera {
namespace {

/// The caps that GStreamer's parser derives from the keyframe: size, profile, rate and colorimetry.
Ref<GstCaps> parsed_caps(const MediaPacket& keyframe, Codec codec) {
  Ref<GstCaps> found = keyframe.caps;
  gst::ElementChain parser({gst::make_element(parser_for(codec))},
                           {.accepted = access_unit_caps(codec),
                            .on_caps = [&](GstCaps* caps) { found = Ref<GstCaps>::share(caps); }});
  parser.push(keyframe.buffer, keyframe.caps);
  return Ref(gst_caps_copy(found.get()));
}

/// h264parse drops the range unless the matrix, the transfer and the primaries are all named.
void mark_full_range(GstCaps* caps) {
  GstStructure* const fields = gst_caps_get_structure(caps, 0);
  GstVideoColorimetry colorimetry{};
  gst_video_colorimetry_from_string(&colorimetry, gst_structure_get_string(fields, "colorimetry"));
  colorimetry.range = GST_VIDEO_COLOR_RANGE_0_255;
  // With no matrix, GStreamer guesses the whole colorimetry. BT.601 is ffmpeg's default.
  if (colorimetry.matrix == GST_VIDEO_COLOR_MATRIX_UNKNOWN)
    colorimetry.matrix = GST_VIDEO_COLOR_MATRIX_BT601;
  gst_structure_set(fields, "colorimetry", G_TYPE_STRING,
                    gst::take_string(gst_video_colorimetry_to_string(&colorimetry)).c_str(),
                    nullptr);
}

void check_limits(const MediaPacket& packet) {
  for (const char* const side : {"width", "height"}) {
    int pixels = 0;
    gst_structure_get_int(gst_caps_get_structure(packet.caps.get(), 0), side, &pixels);
    if (pixels > int(limits::dimension))
      fail(ErrorCode::limit, "Its pictures are over the limit of {} pixels a side",
           limits::dimension);
  }
  if (packet.size() > limits::packet_bytes &&
      gst::media_type_in(packet.caps.get()) != "video/x-raw")
    fail(ErrorCode::limit, "It sent a packet over the limit of {} bytes", limits::packet_bytes);
}

}  // namespace

bool PictureChecker::check(Sample& sample) {
  if (sample.after_loss) {
    needs_keyframe_ = true;
    first_field_.reset();
    if (parser_) parser_->restart();
    if (restarted_at_) ++discarded_;
  }
  Verdict verdict = Verdict::picture;
  if (const std::optional<Codec> codec = codec_of(gst::media_type_in(sample.packet.caps.get()))) {
    verdict = read_bitstream(sample, *codec);
  } else {
    order_by_timestamp(sample);
  }
  if (verdict == Verdict::no_picture) return false;
  needs_keyframe_ |= verdict == Verdict::undecodable;
  if (verdict == Verdict::picture && is_decodable(sample)) {
    check_limits(sample.packet);
    return true;
  }
  if (restarted_at_) ++discarded_;
  return false;
}

PictureChecker::Verdict PictureChecker::read_bitstream(Sample& sample, Codec codec) {
  if (!parser_ || parser_->codec() != codec) parser_.emplace(codec);
  MediaPacket& packet = sample.packet;
  std::optional<BitstreamParser::Headers> headers;
  ByteVector whole;
  {
    const gst::MappedBytes mapped(packet.buffer.get());
    headers = parser_->parse(mapped.bytes());
    if (headers && headers->has_late_sei) whole = parser_->with_seis_first(mapped.bytes());
    if (headers && headers->keyframe)
      whole = parser_->with_parameter_sets(whole.empty() ? mapped.bytes() : whole);
  }
  if (!headers) return Verdict::undecodable;
  if (!headers->sps) return Verdict::no_picture;

  packet.buffer = gst::writable(std::move(packet.buffer));
  GST_BUFFER_FLAGS(packet.buffer.get()) = headers->keyframe ? 0 : GST_BUFFER_FLAG_DELTA_UNIT;
  if (headers->keyframe && !headers->resets_order && !restarted_at_)
    GST_BUFFER_FLAG_SET(packet.buffer.get(), GST_BUFFER_FLAG_DISCONT);
  if (!whole.empty()) gst::replace_bytes(packet.buffer.get(), whole);
  if (headers->keyframe) describe(sample, *headers->sps);
  packet.caps = caps_;
  if (packet.orientation == Orientation()) packet.orientation = parser_->orientation();
  packet.crop = headers->sps->crop;
  packet.has_sps = headers->keyframe || headers->has_sps;
  packet.recovery_pictures = headers->recovery_pictures;
  packet.is_bad_start = headers->is_bad_start;
  if (headers->order) {
    sample.order = *headers->order;
    sample.counts_per_picture = headers->counts_per_picture;
  } else {
    order_by_timestamp(sample);
  }
  sample.max_reorder = headers->sps->max_reorder;
  if (!caps_) return Verdict::undecodable;
  return join_fields(sample, headers->is_field) ? Verdict::picture : Verdict::no_picture;
}

/// Joins the two fields of interlaced H.264. False while the second field has not arrived.
bool PictureChecker::join_fields(Sample& sample, bool is_field) {
  std::optional<Sample> first = std::exchange(first_field_, {});
  if (!is_field) return true;
  if (!first || (sample.packet.is_keyframe() && !first->packet.is_keyframe())) {
    first_field_ = std::move(sample);
    return false;
  }
  first->packet.buffer =
      Ref(gst_buffer_append(first->packet.buffer.release(), sample.packet.buffer.release()));
  GST_BUFFER_DURATION(first->packet.buffer.get()) = GST_CLOCK_TIME_NONE;
  sample = std::move(*first);
  return true;
}

void PictureChecker::describe(Sample& sample, const Sps& sps) {
  if (sps.unit == sps_ && gst_caps_is_equal(source_caps_.get(), sample.packet.caps.get())) return;
  caps_ = parsed_caps(sample.packet, parser_->codec());
  if (sps.full_range) mark_full_range(caps_.get());
  source_caps_ = sample.packet.caps;
  sps_ = sps.unit;
}

/// For codecs whose headers are not parsed. Only the MPEG family of them reorders pictures.
void PictureChecker::order_by_timestamp(Sample& sample) {
  const std::string_view type = gst::media_type_in(sample.packet.caps.get());
  const bool may_reorder = type == "video/mpeg" || type == "video/x-divx" ||
                           type == "video/x-wmv" || type == "video/x-h264";
  PictureOrder& order = last_by_timestamp_;
  const int64_t count = sample.timestamp_ns.value_or(order.count);
  if (!may_reorder || count == order.count || std::abs(count - order.count) > GST_SECOND)
    ++order.sequence;
  order.count = count;
  sample.order = order;
  // RTP has no DTS, and cameras that send MPEG-4 over it have no B-frames.
  sample.max_reorder = may_reorder && sample.decode_timestamp_ns ? 1 : 0;
}

/// After a loss, no picture is decodable until the next keyframe. Nor are an open GOP's leading
/// pictures, which are shown before that keyframe.
bool PictureChecker::is_decodable(Sample& sample) {
  MediaPacket& packet = sample.packet;
  if (packet.is_keyframe() && std::exchange(needs_keyframe_, false)) {
    packet.restarts = true;
    packet.buffer = gst::writable(std::move(packet.buffer));
    if (restarted_at_) GST_BUFFER_FLAG_SET(packet.buffer.get(), GST_BUFFER_FLAG_DISCONT);
    restarted_at_ = sample.order;
  }
  if (needs_keyframe_) return false;
  // Leading pictures directly follow the keyframe, so the first later picture ends the check.
  if (sample.order > restarted_at_) restarted_at_ = PictureOrder();
  return sample.order >= restarted_at_;
}

}  // namespace cudaring::camera
