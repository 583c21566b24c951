#include "packets/producer_state.hpp"

#include <algorithm>

#include "base/caps_text.hpp"
#include "base/fail.hpp"
#include "base/probe.hpp"
#include "link/acceptor.hpp"
#include "link/departure.hpp"
#include "link/invitation.hpp"

namespace cudaring::packets {

using control::Obstacle;
using Urgency = Peer::Urgency;

ProducerState::ProducerState(PacketProducerOptions options)
    : ProducerBase(options.address, {options.permissions, options.allow_lossless}),
      options_(std::move(options)),
      printable_address_(printable(options_.address)),
      history_(options_.history, options_.max_bytes) {}

void ProducerState::set_history(Timeout length, uint64_t max_bytes) {
  const Lock lock(mutex_);
  history_.set_bounds(length, max_bytes);
}

ring::RingReport ProducerState::stats() const {
  const Lock lock(mutex_);
  ring::RingReport report{{.format = printable(media_type_), .frames = history_.last_sequence()}};
  add_own_stats(report);
  if (report.frames > 0) report.last_frame_age_ns = now_ns() - history_.last_added_ns();
  for (const auto& segment : segments_) report.bytes += segment->memory.resident_bytes();
  report.ring_bytes = ring_.resident_bytes() + (peers_.size() * os::page_size());
  for (const auto& peer : peers_) report.peers.push_back(peer->report(report.frames));
  report.kind = ring::Kind::packets;
  report.history_ns = history_.span_ns();
  report.history_bytes = history_.end() - history_.resume();
  report.max_bytes = history_.max_bytes();
  report.keyframes = history_.keyframes();
  report.overflows = history_.overflows();
  report.segments = static_cast<uint32_t>(segments_.size());
  return report;
}

// Packets.

Obstacle ProducerState::find_lossless_behind(uint64_t most_bytes) {
  if (stopped_) return {Obstacle::Kind::stopped};
  for (const auto& peer : peers_) {
    if (peer->paces())
      update_position(*peer);  // This may find it faulty, and then it paces no more.
    if (peer->paces() && history_.end() - peer->position() > most_bytes) {
      return unless_interrupted({Obstacle::Kind::queue, peer});
    }
  }
  return {};
}

Obstacle ProducerState::check_room(uint64_t& kept_bytes) {
  const Lock lock(mutex_);
  Obstacle obstacle = find_lossless_behind(history_.max_bytes());
  kept_bytes = history_.end() - needed_from();
  return obstacle;
}

Obstacle ProducerState::check_all_taken() {
  const Lock lock(mutex_);
  return find_lossless_behind(0);
}

Position ProducerState::needed_from() const {
  Position from = history_.reach();
  for (const auto& peer : peers_) {
    if (peer->paces()) from = std::min(from, peer->position());
  }
  return from;
}

void ProducerState::commit(LogWriter::Written written, Kind kind, const FrameInfo& info) {
  const Lock lock(mutex_);
  throw_if_stopped();
  if (written.new_segment) {
    segments_.push_back(std::move(written.new_segment));
    for (const auto& peer : peers_) {
      // The control thread keeps trying what has to wait.
      if (!send_segments(*peer, Urgency::can_wait)) events_.wakeup().signal();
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
    if (peer->gets_packets()) peer->doorbell.wake_consumer();
    peer->note_activity();
  }

  if (const std::string_view type = media_type_of(info.caps).substr(0, limits::name_bytes);
      type != media_type_) {
    media_type_ = type;
  }
  for (; segments_.size() > 1 && segments_[1]->start <= needed_from(); segments_.pop_front()) {
    pool_.give_back(std::move(segments_.front()));
    events_.wakeup().signal();
  }
  warn_of_short_history();
}

void ProducerState::warn_of_short_history() {
  if (history_.overflows() > 0 && !std::exchange(warned_of_overflow_, true)) {
    events_.warn(
        fmt::format("The history is cut short at {}, since it passes max-bytes={}. Raise that, or "
                    "lower history",
                    printable_address_, history_.max_bytes()));
  }
  if (history_.lacks_keyframes() && !std::exchange(warned_of_no_keyframe_, true)) {
    events_.warn(fmt::format(
        "No keyframe is in reach at {}, so new consumers get nothing until one comes. Have the "
        "encoder send them more often, or raise max-bytes",
        printable_address_));
  }
}

void ProducerState::end_stream(Bytes stream_data) {
  const Lock lock(mutex_);
  throw_if_stopped();
  mark_ended(stream_data);
  probe::step("producer.packet-ended");
  for (const auto& peer : peers_) peer->doorbell.wake_consumer();
}

void ProducerState::mark_ended(Bytes stream_data) {
  if (std::exchange(ended_, true)) return;
  std::ranges::copy(stream_data, ring_.mapping.data() + final_stream_data_at);
  header().ring.final_stream_data_bytes = static_cast<uint32_t>(stream_data.size());
  header().ring.ended = 1;
}

// Consumers.

void ProducerState::answer_hello(os::Socket& socket, const ring::Hello& hello) {
  if (hello.role == ring::Role::observer) {
    return (void)socket.send(ring::encode(ring::Report{stats()}));
  }
  if (hello.role == ring::Role::consumer) {
    // With no warning, since a Batcher tries every ring in its folder.
    return control::send_refusal(
        socket, Error(ErrorCode::incompatible, std::string(ring::reason_has_packets)));
  }
  control::check_hello(hello, ring::Role::packet_consumer, access().allow_lossless);
  control::Invitation invitation(sizeof(Page));
  auto peer = std::make_shared<Peer>(new_peer_id(), hello.name, invitation.take_doorbell(),
                                     hello.terms.delivery);

  const Lock lock(mutex_);
  check_limit("the number of consumers", peers_.size() + 1, limits::consumers, "consumers");
  const int64_t now = now_ns();
  const History::Place start = history_.start_for(Timeout(hello.rewind_ns), now);
  peer->start_at(start);
  const size_t descriptors = invitation.send({.stream_id = stream_id(),
                                              .first_sequence = start.sequence,
                                              .position = start.position,
                                              .now_ns = history_.stream_time_ns(now)},
                                             ring_.fd.get(), socket, *peer);
  if (descriptors == 0) return;
  peer->count_sent(descriptors);
  peers_.push_back(peer);
  send_segments(*peer, Urgency::can_wait);
  events_.post({ProducerEvent::Kind::consumer_connected, peer->name});
  notify_waiters();
}

uint32_t ProducerState::count_receiving() const {
  return std::ranges::count_if(peers_, &Peer::gets_packets);
}

control::Peers ProducerState::peers() const {
  const Lock lock(mutex_);
  return {peers_.begin(), peers_.end()};
}

void ProducerState::update_position(Peer& peer) {
  try {
    peer.update_position(history_.end());
  } catch (const Error& error) {
    note_fault(peer, error);
  }
}

/// False if some have to wait.
bool ProducerState::send_segments(Peer& peer, Urgency urgency) {
  if (peer.gets_packets()) update_position(peer);
  try {
    return !peer.gets_packets() || peer.send_segments(segments_, history_.reach(), urgency);
  } catch (const Error& error) {
    if (error.code() == ErrorCode::protocol) {
      note_fault(peer, error);
    } else if (!std::exchange(warned_of_send_error_, true)) {
      events_.warn(fmt::format("Packets for \"{}\" are held up: {}", peer.name, error.what()),
                   peer.name);
    }
    return false;
  }
}

void ProducerState::note_fault(Peer& peer, const Error& error) {
  if (peer.fault.empty()) peer.fault = error.what();
  events_.wakeup().signal();
}

void ProducerState::mark_faulty(control::Peer& peer, const Error& error) {
  const Lock lock(mutex_);
  note_fault(static_cast<Peer&>(peer), error);
}

void ProducerState::let_leave(control::Peer& peer) {
  const Lock lock(mutex_);
  if (std::exchange(static_cast<Peer&>(peer).leaving, true)) return;
  events_.post({ProducerEvent::Kind::consumer_disconnected, peer.name, "it left"});
  notify_waiters();
}

bool ProducerState::tend(control::Peer& peer, bool hung_up) {
  auto& consumer = static_cast<Peer&>(peer);
  const Lock lock(mutex_);
  const bool all_sent = hung_up || send_segments(consumer, Urgency::can_wait);
  if (!hung_up && consumer.fault.empty()) return !all_sent;
  control::announce({peer, printable_address_, consumer.fault, consumer.paces(), consumer.leaving},
                    events_);
  std::erase_if(peers_, [&](const auto& other) { return other.get() == &consumer; });
  notify_waiters();
  return false;
}

control::Peers ProducerState::remove_consumers() {
  const Lock lock(mutex_);
  const auto removed = std::exchange(peers_, {});
  return {removed.begin(), removed.end()};
}

// Stopping.

void ProducerState::flush(bool clean) {
  const Lock lock(mutex_);
  for (const auto& peer : peers_) send_segments(*peer, Urgency::now);
  if (clean) mark_ended({});
}

void ProducerState::remove_segments() {
  const Lock lock(mutex_);
  segments_.clear();
  pool_.clear();
}

}  // namespace cudaring::packets
