#include "packets/producer_state.hpp"

#include <algorithm>

#include "base/caps_text.hpp"
#include "base/fail.hpp"
#include "base/probe.hpp"
#include "link/acceptor.hpp"

namespace cudaring::packets {

using link::Obstacle;
using Urgency = PacketPeer::Urgency;

PacketProducerState::PacketProducerState(PacketProducerOptions options)
    : end(options.address, {options.permissions, options.allow_lossless},
          std::make_shared<os::SharedMemory>("cudaring-ring", ring_bytes, os::Access::read)),
      options_(std::move(options)),
      history_(options_.history, options_.max_bytes) {
  check_limit("the size of the caps", options_.caps.size(), limits::caps_bytes, "bytes");
  set_history(options_.history, options_.max_bytes);  // Validates the two options.
}

void PacketProducerState::set_history(Timeout length, uint64_t max_bytes) {
  if (length < Timeout(0)) fail(ErrorCode::invalid_argument, "history cannot be negative");
  if (max_bytes == 0) fail(ErrorCode::invalid_argument, "max-bytes has to be at least 1");
  check_limit("max-bytes", max_bytes, limits::history_bytes, "bytes");
  const Lock lock(end.mutex);
  history_.set_bounds(length, max_bytes);
}

ProducerStats PacketProducerState::stats() const {
  const Lock lock(end.mutex);
  ProducerStats report{.format = printable(media_type_), .frames = history_.last_sequence()};
  end.add_stats(report);
  if (report.frames > 0) report.last_frame_age_ns = now_ns() - history_.last_added_ns();
  for (const auto& segment : segments_) report.bytes += segment->memory.resident_bytes();
  report.ring_bytes = end.ring->resident_bytes() + (peers_.size() * os::page_size());
  for (const auto& peer : peers_) report.consumers.push_back(peer->report(report.frames));
  report.kind = RingKind::packets;
  report.history_ns = history_.span_ns();
  report.history_bytes = history_.end() - history_.resume();
  report.max_bytes = history_.max_bytes();
  report.keyframes = history_.keyframes();
  report.overflows = history_.overflows();
  report.segments = static_cast<uint32_t>(segments_.size());
  return report;
}

// Packets.

Obstacle PacketProducerState::find_lossless_behind(uint64_t most_bytes) {
  if (end.has_stopped()) return {Obstacle::Kind::stopped};
  for (const auto& peer : peers_) {
    if (peer->paces()) update_position(*peer);  // May mark the peer faulty.
    if (peer->paces() && history_.end() - peer->position() > most_bytes) {
      return end.unless_interrupted({Obstacle::Kind::queue, peer});
    }
  }
  return {};
}

Obstacle PacketProducerState::check_room(uint64_t& kept_bytes) {
  const Lock lock(end.mutex);
  Obstacle obstacle = find_lossless_behind(history_.max_bytes());
  kept_bytes = history_.end() - needed_from();
  return obstacle;
}

Obstacle PacketProducerState::check_all_taken() {
  const Lock lock(end.mutex);
  return find_lossless_behind(0);
}

Position PacketProducerState::needed_from() const {
  Position from = history_.reach();
  for (const auto& peer : peers_) {
    if (peer->paces()) from = std::min(from, peer->position());
  }
  return from;
}

void PacketProducerState::commit(LogWriter::Written written, Kind kind, const FrameInfo& info) {
  const Lock lock(end.mutex);
  end.throw_if_stopped();
  if (written.new_segment) {
    segments_.push_back(std::move(written.new_segment));
    for (const auto& peer : peers_) {
      // The control task retries the segments that could not be sent.
      if (!send_segments(*peer, Urgency::can_wait)) end.events.task().signal();
    }
  }
  history_.add(written.bytes, kind == Kind::keyframe, info.present_time_ns, now_ns());

  LogHeader& log = header();
  if (std::exchange(ended_, false)) log.ring.ended = 0;
  log.end = history_.end();
  probe::step("producer.packet-half-published");
  log.last_sequence.store(history_.last_sequence(), std::memory_order_release);
  log.resume.store(history_.resume(), std::memory_order_release);
  log.reach.store(history_.reach(), std::memory_order_release);
  probe::step("producer.packet-published");
  for (const auto& peer : peers_) {
    if (peer->is_receiving) peer->doorbell.wake_consumer();
    peer->note_activity();
  }

  if (const std::string_view type = media_type_of(info.caps).substr(0, limits::name_bytes);
      type != media_type_) {
    media_type_ = type;
  }
  for (; segments_.size() > 1 && segments_[1]->start <= needed_from(); segments_.pop_front()) {
    pool_.give_back(std::move(segments_.front()));
    end.events.task().signal();
  }
  warn_of_short_history();
}

void PacketProducerState::warn_of_short_history() {
  if (history_.overflows() > 0 && !std::exchange(warned_of_overflow_, true)) {
    end.events.warn(
        fmt::format("The history is cut short at {}, since it passes max-bytes={}. Raise that, or "
                    "lower history",
                    end.printable_address, history_.max_bytes()));
  }
  if (history_.lacks_keyframes() && !std::exchange(warned_of_no_keyframe_, true)) {
    end.events.warn(fmt::format(
        "No keyframe is in reach at {}, so new consumers get nothing until one comes. Have the "
        "encoder send them more often, or raise max-bytes",
        end.printable_address));
  }
}

void PacketProducerState::end_stream(Bytes stream_data) {
  const Lock lock(end.mutex);
  end.throw_if_stopped();
  mark_ended(stream_data);
  probe::step("producer.packet-ended");
  for (const auto& peer : peers_) peer->doorbell.wake_consumer();
}

void PacketProducerState::mark_ended(Bytes stream_data) {
  if (std::exchange(ended_, true)) return;
  std::ranges::copy(stream_data, end.ring->mapping.data() + final_stream_data_at);
  header().ring.final_stream_data_bytes = static_cast<uint32_t>(stream_data.size());
  header().ring.ended = 1;
}

// Consumers.

void PacketProducerState::admit(os::Socket& socket, const link::Hello& hello) {
  link::Invitation invitation(sizeof(PacketPage));
  auto peer = std::make_shared<Peer>(end.new_peer_id(), hello, invitation.take_doorbell());

  const Lock lock(end.mutex);
  check_limit("the number of consumers", peers_.size() + 1, limits::consumers, "consumers");
  const int64_t present_ns = history_.stream_time_ns(now_ns());
  const History::Place start = history_.start_at(hello.local_start_ns(present_ns));
  peer->start_at(start);
  const size_t descriptors = invitation.send({.stream_id = end.stream_id,
                                              .first_sequence = start.sequence,
                                              .position = start.position,
                                              .now_ns = present_ns,
                                              .oldest_ns = history_.oldest_ns()},
                                             end.ring->fd.get(), socket, *peer);
  if (descriptors == 0) return;
  peer->count_sent(descriptors);
  end.add(*peers_.emplace_back(peer));
  send_segments(*peer, Urgency::can_wait);
}

PacketProducerState::Peers PacketProducerState::peers() const {
  const Lock lock(end.mutex);
  return peers_;
}

void PacketProducerState::update_position(Peer& peer) {
  try {
    peer.update_position(history_.end());
  } catch (const Error& error) {
    end.mark_faulty(peer, error);
  }
}

/// False if some segments could not be sent yet.
bool PacketProducerState::send_segments(Peer& peer, Urgency urgency) {
  if (peer.is_receiving) update_position(peer);
  try {
    return !peer.is_receiving || peer.send_segments(segments_, history_.reach(), urgency);
  } catch (const Error& error) {
    end.note_send_error(peer, error);
    return false;
  }
}

void PacketProducerState::let_leave(Peer& peer) {
  const Lock lock(end.mutex);
  end.let_leave(peer);
}

bool PacketProducerState::tend(Peer& peer, bool hung_up) {
  const Lock lock(end.mutex);
  const bool all_sent = hung_up || send_segments(peer, Urgency::can_wait);
  if (!hung_up && peer.fault.empty()) return !all_sent;
  end.remove(peer);
  std::erase_if(peers_, [&](const auto& other) { return other.get() == &peer; });
  return false;
}

// Stopping.

bool PacketProducerState::flush(bool clean) {
  const Lock lock(end.mutex);
  for (const auto& peer : peers_) send_segments(*peer, Urgency::now);
  if (clean) mark_ended({});
  return clean;
}

PacketProducerState::Peers PacketProducerState::remove_consumers() {
  const Lock lock(end.mutex);
  return std::exchange(peers_, {});
}

void PacketProducerState::free_memory() {
  const Lock lock(end.mutex);
  segments_.clear();
  pool_.clear();
}

}  // namespace cudaring::packets
