#include "packets/peer.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "base/probe.hpp"
#include "link/messages.hpp"

namespace cudaring::packets {

void PacketPeer::start_at(const History::Place& start) {
  page().position = position_ = start.position;
  page().sequence = start.sequence - 1;
}

void PacketPeer::update_position(Position end) {
  const Position position = page().position;
  if (position < position_ || position > end) violation("it scribbled on its page");
  position_ = position;
}

bool PacketPeer::send_segments(const Segments& segments, Position reach, Urgency urgency) {
  for (size_t i = 0; i < segments.size(); ++i) {
    Segment& segment = *segments[i];
    const bool is_passed = i + 1 < segments.size() && segments[i + 1]->start <= position_;
    if (is_passed || segment.start < unsent_from_) continue;

    // An unread descriptor keeps its segment in memory, so a frozen consumer gets no more.
    const bool is_overrun = !terms.lossless() && position_ < reach;
    if (is_overrun && urgency == Urgency::can_wait && !sender_.update_unread()) return false;
    if (!sender_.may_send(urgency)) return false;
    const os::Fd tracked = segment.memory.open_for_reader();
    const int fd = (tracked ? tracked : segment.memory.fd).get();
    const auto message =
        link::encode(link::AddSegment{segment.start, segment.memory.mapping.size()});
    if (!sender_.send(message, {&fd, 1})) {
      sender_.check_last_send();
      return false;
    }
    unsent_from_ = segment.start + 1;
    probe::step("producer.packet-segment");
  }
  return true;
}

PeerStats PacketPeer::report(uint64_t last_sequence) {
  note_activity();
  const uint64_t sequence = std::min(page().sequence.load(), last_sequence);
  PeerStats report = common_stats();
  report.delivered = page().delivered;
  report.dropped = page().dropped;
  report.lag = is_leaving ? 0 : std::min<uint64_t>(last_sequence - sequence, UINT32_MAX);
  return report;
}

}  // namespace cudaring::packets
