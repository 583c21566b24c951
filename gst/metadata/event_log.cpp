#include "gst/metadata/event_log.hpp"

#include <algorithm>
#include <cmath>

#include "base/envelope.hpp"
#include "gst/metadata/peer_text.hpp"

namespace cudaring::gst {
namespace {

// Part of the wire protocol, with the structs below.
enum EventTag : uint8_t { segment_tag = 1, event_tag = 2 };
enum Kind : uint8_t { stream_tags = 1, global_tags = 2, sticky = 3, downstream = 4, both_ways = 5 };

struct SegmentRecord {
  uint64_t flushes;
  double rate, applied_rate;
  uint64_t base, offset, start, stop, time;
};

struct EventHead {  // Followed by the tags or the structure, as text.
  uint64_t id, after_frame;
  uint32_t kind, reserved;
};
static_assert(sizeof(SegmentRecord) == 64 && sizeof(EventHead) == 24);

/// Once a frame has carried them, events that are not sticky are kept up to these bounds, for
/// consumers that missed that frame.
constexpr size_t kept_events = 64;
constexpr size_t kept_bytes = limits::stream_data_bytes / 4;

/// The stream data's limit, less the records' magic number and the segment's record.
constexpr size_t room_for_events =
    limits::stream_data_bytes - sizeof(uint32_t) - record_header_bytes - sizeof(SegmentRecord);

GstSegment to_segment(const SegmentRecord& record) {
  const auto is_time = [](uint64_t time) { return time <= INT64_MAX; };
  const auto is_rate = [](double rate) { return std::abs(rate) >= 1e-6 && std::abs(rate) <= 1e6; };
  if (!is_rate(record.rate) || !is_rate(record.applied_rate) || !is_time(record.base) ||
      !is_time(record.offset) || !is_time(record.start) || record.stop < record.start ||
      (record.rate < 0 && !is_time(record.stop))) {
    violation("it sent an impossible segment");
  }
  GstSegment segment;
  gst_segment_init(&segment, GST_FORMAT_TIME);
  segment.rate = record.rate;
  segment.applied_rate = record.applied_rate;
  segment.base = record.base;
  segment.offset = record.offset;
  segment.start = segment.position = record.start;
  segment.stop = record.stop;
  segment.time = record.time;
  return segment;
}

/// Null for an unknown kind, or for text with types that this process lacks.
GstEvent* to_event(uint32_t kind, const std::string& text) {
  if (kind == Kind::stream_tags || kind == Kind::global_tags) {
    GstTagList* const tags = gst_tag_list_new_from_string(text.c_str());
    if (!tags) return nullptr;
    gst_tag_list_set_scope(tags,
                           kind == Kind::global_tags ? GST_TAG_SCOPE_GLOBAL : GST_TAG_SCOPE_STREAM);
    return gst_event_new_tag(tags);
  }
  GstEventType type = GST_EVENT_CUSTOM_DOWNSTREAM;
  if (kind == Kind::sticky) {
    type = GST_EVENT_CUSTOM_DOWNSTREAM_STICKY;
  } else if (kind == Kind::both_ways) {
    type = GST_EVENT_CUSTOM_BOTH;
  } else if (kind != Kind::downstream) {
    return nullptr;
  }
  GstStructure* const structure = gst_structure_new_from_string(text.c_str());
  return structure ? gst_event_new_custom(type, structure) : nullptr;
}

/// Marks stream data as a sink's event log. A library producer may send any other bytes.
constexpr std::string_view stream_data_mark = "CRGS";

void add_record(std::vector<std::byte>& out, uint32_t tag, Bytes head, Bytes tail = {}) {
  if (out.empty()) append_bytes(out, std::as_bytes(std::span(stream_data_mark)));
  append_record(out, tag, head, tail);
}

std::vector<Record> records_in(Bytes stream_data) {
  if (!as_text(stream_data).starts_with(stream_data_mark)) return {};
  return envelope::read_records(stream_data.subspan(stream_data_mark.size()));
}

}  // namespace

EventLogWriter::Result EventLogWriter::add(GstEvent* event) {
  const GstStructure* const structure = gst_event_get_structure(event);
  const auto text = [&] {
    return take_string(
        structure ? gst_structure_serialize_full(structure, GST_SERIALIZE_FLAG_STRICT) : nullptr);
  };
  switch (GST_EVENT_TYPE(event)) {
    case GST_EVENT_STREAM_START: remove("stream tags"); return Result::ok;
    case GST_EVENT_FLUSH_STOP:
      ++flushes_;
      bytes_.clear();
      return Result::ok;
    case GST_EVENT_SEGMENT:
      gst_event_copy_segment(event, &segment_);
      bytes_.clear();
      return Result::ok;
    case GST_EVENT_TAG: {
      GstTagList* tags = nullptr;
      gst_event_parse_tag(event, &tags);
      const bool global = gst_tag_list_get_scope(tags) == GST_TAG_SCOPE_GLOBAL;
      return append(global ? Kind::global_tags : Kind::stream_tags,
                    global ? "global tags" : "stream tags",
                    take_string(gst_tag_list_to_string(tags)));
    }
    case GST_EVENT_CUSTOM_DOWNSTREAM_STICKY:
      return append(Kind::sticky, structure ? gst_structure_get_name(structure) : "", text());
    case GST_EVENT_CUSTOM_DOWNSTREAM: return append(Kind::downstream, "", text());
    case GST_EVENT_CUSTOM_BOTH: return append(Kind::both_ways, "", text());
    default: return Result::ok;
  }
}

size_t EventLogWriter::Entry::encoded_size() const {
  return record_header_bytes + sizeof(EventHead) + text.size();
}

EventLogWriter::Result EventLogWriter::append(uint32_t kind, std::string key, std::string text) {
  if (text.empty() || text.size() > kept_bytes || !is_shallow(bytes_of(text))) return Result::unfit;
  Entry added{last_id_ + 1, frames_, kind, std::move(key), std::move(text)};
  const Result result = make_room(added);
  if (result == Result::no_room) return result;
  last_id_ = added.id;
  entries_.push_back(std::move(added));
  bytes_.clear();
  return result;
}

/// Removes what the new entry replaces, and as many old events as keep the log within its limit.
EventLogWriter::Result EventLogWriter::make_room(const Entry& added) {
  const auto is_replaced = [&](const Entry& entry) {
    return !added.key.empty() && entry.key == added.key;
  };
  // Tags stay for late joiners. Any other event stays until a frame has carried it.
  const auto must_stay = [&](const Entry& entry) {
    return !is_replaced(entry) && (entry.kind < Kind::sticky || !is_carried(entry));
  };
  size_t size = added.encoded_size();
  for (const Entry& entry : entries_) size += must_stay(entry) ? entry.encoded_size() : 0;
  if (size > room_for_events) return Result::no_room;
  std::erase_if(entries_, is_replaced);

  // The remaining room goes to sticky events first, then to the others, each time newest first.
  const auto keep_newest = [&](bool sticky_ones, size_t most, size_t room) {
    const size_t before = entries_.size();
    size_t count = 0;
    size_t used = 0;
    for (auto entry = entries_.end(); entry != entries_.begin();) {
      --entry;
      if (must_stay(*entry) || (entry->kind == Kind::sticky) != sticky_ones) continue;
      used += entry->encoded_size();
      if (++count > most || used > room) {
        entry = entries_.erase(entry);
      } else {
        size += entry->encoded_size();
      }
    }
    return entries_.size() == before;
  };
  const bool kept_all_sticky = keep_newest(true, SIZE_MAX, room_for_events - size);
  keep_newest(false, kept_events, std::min(kept_bytes, room_for_events - size));
  return kept_all_sticky ? Result::ok : Result::displaced_sticky;
}

void EventLogWriter::remove(const std::string& key) {
  std::erase_if(entries_, [&](const Entry& entry) { return entry.key == key; });
  bytes_.clear();
}

Bytes EventLogWriter::bytes() {
  if (bytes_.empty()) encode();
  return bytes_;
}

void EventLogWriter::encode() {
  if (segment_.format == GST_FORMAT_TIME) {
    // Playing backwards starts from the stop, for which the duration can stand in.
    const bool open = segment_.rate < 0 && !GST_CLOCK_TIME_IS_VALID(segment_.stop);
    const SegmentRecord record{flushes_,
                               segment_.rate,
                               segment_.applied_rate,
                               segment_.base,
                               segment_.offset,
                               segment_.start,
                               open ? segment_.start + segment_.duration : segment_.stop,
                               segment_.time};
    add_record(bytes_, EventTag::segment_tag, bytes_of(record));
  }
  for (const Entry& entry : entries_) {
    add_record(bytes_, EventTag::event_tag,
               bytes_of(EventHead{entry.id, entry.after_frame, entry.kind}), bytes_of(entry.text));
  }
}

EventLogReader::EventLogReader(uint64_t last_sequence) : joined_after_(last_sequence) {
  gst_segment_init(&segment_, GST_FORMAT_TIME);
}

std::vector<Ref<GstEvent>> EventLogReader::read(Bytes stream_data) {
  const std::string_view text = as_text(stream_data);
  if (text == last_read_) return {};
  last_read_ = text;
  return decode(stream_data);
}

std::vector<Ref<GstEvent>> EventLogReader::decode(Bytes stream_data) {
  std::vector<Ref<GstEvent>> events;
  for (auto& [tag, body] : records_in(stream_data)) {
    if (tag == EventTag::segment_tag) {
      const auto record = body.take<SegmentRecord>();
      segment_ = to_segment(record);
      flushes_ = record.flushes;
    } else if (tag == EventTag::event_tag) {
      const auto head = body.take<EventHead>();
      if (head.id <= last_id_) continue;
      last_id_ = head.id;
      if (head.kind > Kind::sticky && head.after_frame < joined_after_) continue;
      if (GstEvent* const event = to_event(head.kind, checked_text(body.rest()))) {
        events.emplace_back(event);
      }
    }
  }
  return events;
}

}  // namespace cudaring::gst
