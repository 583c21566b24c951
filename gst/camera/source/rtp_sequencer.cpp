#include "gst/camera/source/rtp_sequencer.hpp"

namespace cudaring::camera {
namespace {

/// How long a missing datagram is waited for.
constexpr int64_t reorder_ns = 200'000'000;

/// A longer jump restarts the sequence, as in RFC 3550, A.1. So does a long run of old packets.
constexpr int most_ahead = 3000;
constexpr unsigned most_old_in_a_row = 100;

/// If every packet skips a number, the camera counts that way, and nothing is lost.
constexpr unsigned most_gaps_in_a_row = 3;

}  // namespace

void RtpSequencer::push(Packet packet) {
  int ahead = int16_t(packet.sequence - uint16_t(next_));
  if (packet.is_foreign && !is_among_ours(packet, ahead)) return;
  if (packet.is_foreign) packet.ssrc = ssrc_.value_or(0);

  const bool is_new =
      packet.ssrc != ssrc_ || std::abs(ahead) > most_ahead || old_in_a_row_ > most_old_in_a_row;
  if (is_new) {
    pass_held(INT64_MAX);
    has_gap_ |= ssrc_ && ahead != 0;
    ssrc_ = packet.ssrc;
    next_ = packet.sequence;
    ahead = 0;
  }
  if (transport_ == Transport::tcp) return push_in_order(std::move(packet), ahead);

  old_in_a_row_ = ahead < 0 ? old_in_a_row_ + 1 : 0;
  const int64_t now_ns = packet.arrival_ns;
  if (ahead >= 0) held_.try_emplace(next_ + ahead, std::move(packet));
  pass_held(now_ns);
}

/// A packet of another payload type may have an SSRC and sequence numbers of its own.
bool RtpSequencer::is_among_ours(const Packet& packet, int ahead) const {
  if (ahead == 0) return ssrc_.has_value();
  return transport_ == Transport::udp && packet.ssrc == ssrc_ && ahead > 0 && ahead <= most_ahead;
}

/// TCP neither reorders nor repeats. But a camera whose queue overflows leaves packets out.
void RtpSequencer::push_in_order(Packet packet, int ahead) {
  gaps_in_a_row_ = ahead > 0 ? gaps_in_a_row_ + 1 : 0;
  has_gap_ |= ahead > 0 && gaps_in_a_row_ <= most_gaps_in_a_row;
  next_ += ahead;
  pass(std::move(packet));
}

void RtpSequencer::pass(Packet packet) {
  ++next_;
  if (!packet.is_foreign) output_(std::move(packet), std::exchange(has_gap_, false));
}

void RtpSequencer::pass_held(int64_t now_ns) {
  while (!held_.empty()) {
    const auto& [number, first] = *held_.begin();
    if (number != next_ && now_ns - first.arrival_ns < reorder_ns) return;
    has_gap_ |= number != std::exchange(next_, number);
    pass(std::move(held_.extract(held_.begin()).mapped()));
  }
}

}  // namespace cudaring::camera
