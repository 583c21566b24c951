// The name of each statistic and FrameInfo field, with its tag if it crosses the wire. The Report
// message and the conversions to Fields are generated from these tables. The options' tables are
// beside their structs.
#pragma once

#include "cudaring/batcher.hpp"
#include "cudaring/stats.hpp"

namespace cudaring {

void fields(auto& field, PeerStats& peer) {
  field(1, "name", peer.name);
  field(2, "delivery", peer.delivery);
  field(3, "delivered", peer.delivered);
  field(4, "dropped", peer.dropped);
  field(5, "held", peer.held);
  field(6, "lag", peer.lag);
  field(7, "max_held", peer.max_held);
  field(8, "queue_length", peer.queue_length);
  field(9, "leaving", peer.leaving);
  field(10, "id", peer.id);
  field(11, "idle_ns", peer.idle_ns);
  field(12, "skipped", peer.skipped);
  field(13, "frozen", peer.frozen);
}

void fields(auto& field, ProducerStats& ring) {
  field(1, "stream_id", ring.stream_id);
  field(2, "memory", ring.memory);
  field(3, "sync_mode", ring.sync_mode);
  field(4, "format", ring.format);
  field(5, "width", ring.width);
  field(6, "height", ring.height);
  field(7, "frames", ring.frames);
  field(8, "last_frame_age_ns", ring.last_frame_age_ns);
  field(9, "dropped", ring.dropped);
  field(10, "copies", ring.copies);
  field(11, "copy_reasons", ring.copy_reasons);
  field(12, "slots", ring.slots);
  field(13, "bytes", ring.bytes);
  field(14, "paced_ns", ring.paced_ns);
  field(15, "consumers", ring.consumers);
  field(16, "max_slots", ring.max_slots);
  field(17, "reserved_slots", ring.reserved_slots);
  field(18, "ring_bytes", ring.ring_bytes);
  field(19, "kind", ring.kind);
  field(20, "history_ns", ring.history_ns);
  field(21, "history_bytes", ring.history_bytes);
  field(22, "max_bytes", ring.max_bytes);
  field(23, "keyframes", ring.keyframes);
  field(24, "overflows", ring.overflows);
  field(25, "segments", ring.segments);
  field(26, "source_state", ring.source_state);
  field(27, "source_error", ring.source_error);
  field(28, "source_errors", ring.source_errors);
  field(29, "source_mended_times", ring.source_mended_times);
  field(30, "source_discarded", ring.source_discarded);
  field(31, "demand", ring.demand);
  field(32, "undemanded", ring.undemanded);
}

void fields(auto& field, ConsumerStats& consumer) {
  field("connected", consumer.connected);
  field("delivered", consumer.delivered);
  field("dropped", consumer.dropped);
  field("copied", consumer.copied);
  field("reconnects", consumer.reconnects);
  field("held", consumer.held);
  field("latency_ns", consumer.latency_ns);
  field("source_state", consumer.source_state);
}

void fields(auto& field, RingStats& ring) {
  field("address", ring.address);
  field("state", ring.state);
  field("problem", ring.problem);
  field("delivered", ring.delivered);
  field("dropped", ring.dropped);
  field("reconnects", ring.reconnects);
  field("format", ring.format);
  field("width", ring.width);
  field("height", ring.height);
  field("last_frame_age_ns", ring.last_frame_age_ns);
}

void fields(auto& field, FrameInfo& info) {
  field("pts_ns", info.pts_ns);
  field("dts_ns", info.dts_ns);
  field("duration_ns", info.duration_ns);
  field("capture_time_ns", info.capture_time_ns);
  field("present_time_ns", info.present_time_ns);
  field("offset", info.offset);
  field("offset_end", info.offset_end);
  field("flags", info.flags);
  field("caps", info.caps);
  field("metadata", info.metadata);
  field("stream_data", info.stream_data);
  field("origin_stream_id", info.origin.stream_id);
  field("origin_sequence", info.origin.sequence);
  field("batched_by", info.batched_by);
  field("keyframe", info.keyframe);
  field("stream_time_ns", info.stream_time_ns);
}

}  // namespace cudaring
