#include "gst/metadata/plain_metas.hpp"

#include <gst/audio/audio.h>
#include <gst/video/video.h>

#include <algorithm>

#include "base/envelope.hpp"

namespace cudaring::gst {
namespace {

using envelope::Tag;

// These structs are part of the wire protocol.

struct TimeCode {
  uint32_t fps_n, fps_d, flags, hours, minutes, seconds, frames, field_count;
  int64_t daily_jam_unix_s;  // INT64_MIN where there is none.
  int32_t daily_jam_us, daily_jam_utc_offset_s;
};

struct Afd {
  uint32_t field, spec, value;
};

struct Bar {
  uint32_t field, is_letterbox, first, second;
};

struct Ancillary {  // Followed by its words, of 16 bits each.
  uint16_t field, c_not_y_channel, line, offset, did, sdid, data_count, checksum;
};

struct AudioClipping {
  uint64_t format, start, end;
};
static_assert(sizeof(TimeCode) == 48 && sizeof(Ancillary) == 16);

constexpr size_t uuid_bytes = 16;

/// The other bits of an ancillary packet's count are for parity.
size_t word_count(uint16_t data_count) {
  return data_count & 0xff;
}

template <class Meta>
const Meta* as(const GstMeta* meta, GType api) {
  return meta->info->api == api ? reinterpret_cast<const Meta*>(meta) : nullptr;
}

guint8* as_data(Bytes bytes) {
  return reinterpret_cast<guint8*>(const_cast<std::byte*>(bytes.data()));  // Only to be copied.
}

void write_time_code(const GstVideoTimeCode& code, std::vector<std::byte>& out) {
  TimeCode record{code.config.fps_n, code.config.fps_d, code.config.flags, code.hours, code.minutes,
                  code.seconds,      code.frames,       code.field_count,  INT64_MIN};
  if (GDateTime* const jam = code.config.latest_daily_jam) {
    record.daily_jam_unix_s = g_date_time_to_unix(jam);
    record.daily_jam_us = g_date_time_get_microsecond(jam);
    record.daily_jam_utc_offset_s =
        static_cast<int32_t>(g_date_time_get_utc_offset(jam) / G_TIME_SPAN_SECOND);
  }
  append_record(out, Tag::time_code, bytes_of(record));
}

void read_time_code(const TimeCode& code, GstBuffer* buffer) {
  g_autoptr(GDateTime) jam = nullptr;
  g_autoptr(GDateTime) second = code.daily_jam_unix_s == INT64_MIN
                                    ? nullptr
                                    : g_date_time_new_from_unix_utc(code.daily_jam_unix_s);
  g_autoptr(GDateTime) exact = second ? g_date_time_add(second, code.daily_jam_us) : nullptr;
  if (exact) {
    constexpr int32_t day_s = 86'400;
    g_autoptr(GTimeZone) zone =
        g_time_zone_new_offset(std::clamp(code.daily_jam_utc_offset_s, 1 - day_s, day_s - 1));
    jam = g_date_time_to_timezone(exact, zone);
  }
  gst_buffer_add_video_time_code_meta_full(
      buffer, code.fps_n, code.fps_d, jam, static_cast<GstVideoTimeCodeFlags>(code.flags & 3),
      code.hours, code.minutes, code.seconds, code.frames, code.field_count);
}

void read_caption(Cursor body, GstBuffer* buffer) {
  const auto type = body.take<uint32_t>();
  const Bytes data = body.rest();
  if (!data.empty() && type >= GST_VIDEO_CAPTION_TYPE_CEA608_RAW &&
      type <= GST_VIDEO_CAPTION_TYPE_CEA708_CDP) {
    gst_buffer_add_video_caption_meta(buffer, static_cast<GstVideoCaptionType>(type), as_data(data),
                                      data.size());
  }
}

void read_sei(Cursor body, GstBuffer* buffer) {
  const Bytes uuid = body.take(uuid_bytes);
  const Bytes data = body.rest();
#if !GST_CHECK_VERSION(1, 28, 0)
  // GStreamer 1.24 logs a critical when it copies an empty SEI meta. 1.28 does not.
  if (data.empty()) return;
#endif
  gst_buffer_add_video_sei_user_data_unregistered_meta(buffer, as_data(uuid), as_data(data),
                                                       data.size());
}

void read_afd(const Afd& afd, GstBuffer* buffer) {
  // GStreamer logs a critical for an AFD value that the standards reserve.
  const bool reserved = afd.value == 1 || (afd.value >= 5 && afd.value <= 7) || afd.value == 12;
  const bool of_dvb = afd.spec == GST_VIDEO_AFD_SPEC_DVB_ETSI;
  if (afd.field > 1 || afd.spec > GST_VIDEO_AFD_SPEC_SMPTE_ST2016_1 || afd.value > 15 || reserved ||
      (of_dvb && afd.value == 0)) {
    violation("it sent an impossible active format");
  }
  gst_buffer_add_video_afd_meta(buffer, afd.field, static_cast<GstVideoAFDSpec>(afd.spec),
                                static_cast<GstVideoAFDValue>(afd.value));
}

void read_ancillary(Cursor body, GstBuffer* buffer) {
  const auto head = body.take<Ancillary>();
  const Bytes words = body.take(word_count(head.data_count) * sizeof(uint16_t));
  GstAncillaryMeta* const meta = gst_buffer_add_ancillary_meta(buffer);
  meta->field =
      static_cast<GstAncillaryMetaField>(head.field & GST_ANCILLARY_META_FIELD_INTERLACED_SECOND);
  meta->c_not_y_channel = head.c_not_y_channel != 0;
  std::tie(meta->line, meta->offset, meta->DID, meta->SDID_block_number, meta->data_count,
           meta->checksum) =
      std::tie(head.line, head.offset, head.did, head.sdid, head.data_count, head.checksum);
  meta->data = static_cast<guint16*>(g_memdup2(words.data(), words.size()));
}

void read_audio_clipping(const AudioClipping& clipping, GstBuffer* buffer) {
  if (clipping.format == GST_FORMAT_DEFAULT || clipping.format == GST_FORMAT_TIME) {
    gst_buffer_add_audio_clipping_meta(buffer, static_cast<GstFormat>(clipping.format),
                                       clipping.start, clipping.end);
  }
}

}  // namespace

bool write_plain_meta(const GstMeta* meta, std::vector<std::byte>& out) {
  if (const auto* code = as<GstVideoTimeCodeMeta>(meta, GST_VIDEO_TIME_CODE_META_API_TYPE)) {
    write_time_code(code->tc, out);
  } else if (const auto* text = as<GstVideoCaptionMeta>(meta, GST_VIDEO_CAPTION_META_API_TYPE)) {
    append_record(out, Tag::caption, bytes_of(static_cast<uint32_t>(text->caption_type)),
                  std::as_bytes(std::span(text->data, text->size)));
  } else if (const auto* sei = as<GstVideoSEIUserDataUnregisteredMeta>(
                 meta, GST_VIDEO_SEI_USER_DATA_UNREGISTERED_META_API_TYPE)) {
    append_record(out, Tag::sei, bytes_of(sei->uuid),
                  std::as_bytes(std::span(sei->data, sei->size)));
  } else if (const auto* afd = as<GstVideoAFDMeta>(meta, GST_VIDEO_AFD_META_API_TYPE)) {
    append_record(out, Tag::afd, bytes_of(Afd{afd->field, afd->spec, afd->afd}));
  } else if (const auto* bar = as<GstVideoBarMeta>(meta, GST_VIDEO_BAR_META_API_TYPE)) {
    append_record(
        out, Tag::bar,
        bytes_of(Bar{bar->field, bar->is_letterbox != 0, bar->bar_data1, bar->bar_data2}));
  } else if (const auto* data = as<GstAncillaryMeta>(meta, GST_ANCILLARY_META_API_TYPE)) {
    const Ancillary head{static_cast<uint16_t>(data->field),
                         data->c_not_y_channel != 0,
                         data->line,
                         data->offset,
                         data->DID,
                         data->SDID_block_number,
                         data->data_count,
                         data->checksum};
    append_record(out, Tag::ancillary, bytes_of(head),
                  std::as_bytes(std::span(data->data, word_count(data->data_count))));
  } else if (const auto* clip = as<GstAudioClippingMeta>(meta, GST_AUDIO_CLIPPING_META_API_TYPE)) {
    append_record(out, Tag::audio_clipping,
                  bytes_of(AudioClipping{clip->format, clip->start, clip->end}));
  } else {
    return false;
  }
  return true;
}

void read_plain_meta(Record record, GstBuffer* buffer) {
  Cursor& body = record.body;
  switch (record.tag) {
    case Tag::time_code: read_time_code(body.take<TimeCode>(), buffer); break;
    case Tag::caption: read_caption(body, buffer); break;
    case Tag::sei: read_sei(body, buffer); break;
    case Tag::afd: read_afd(body.take<Afd>(), buffer); break;
    case Tag::ancillary: read_ancillary(body, buffer); break;
    case Tag::audio_clipping: read_audio_clipping(body.take<AudioClipping>(), buffer); break;
    case Tag::bar: {
      const auto bar = body.take<Bar>();
      gst_buffer_add_video_bar_meta(buffer, bar.field & 1, bar.is_letterbox != 0, bar.first,
                                    bar.second);
      break;
    }
    default: break;
  }
}

}  // namespace cudaring::gst
