#pragma once

#include <functional>
#include <map>

#include "gst/camera/settings.hpp"

namespace cudaring::camera {

/// Reorders one track's RTP packets, and detects losses. An in-order packet is passed on at once.
/// Sequence numbers come from the packets alone, not from RTP-Info, and restart with each new SSRC.
class RtpSequencer {
 public:
  struct Packet {
    Ref<GstBuffer> buffer;
    uint16_t sequence = 0;
    uint32_t ssrc = 0;
    int64_t arrival_ns = 0;
    bool is_foreign = false;  ///< Another payload type. It only uses up a sequence number.
  };
  using Output = std::function<void(Packet, bool after_gap)>;

  RtpSequencer(Transport transport, Output output)
      : transport_(transport), output_(std::move(output)) {}

  void push(Packet packet);

 private:
  [[nodiscard]] bool is_among_ours(const Packet& packet, int ahead) const;
  void push_in_order(Packet packet, int ahead);
  void pass(Packet packet);
  void pass_held(int64_t now_ns);

  const Transport transport_;
  const Output output_;
  std::optional<uint32_t> ssrc_;
  int64_t next_ = 0;  // The expected sequence number, extended past 16 bits.
  bool has_gap_ = false;
  unsigned gaps_in_a_row_ = 0;
  unsigned old_in_a_row_ = 0;
  std::map<int64_t, Packet> held_;
};

}  // namespace cudaring::camera
