#pragma once

#include "packets/log_reader.hpp"

namespace cudaring::packets {

/// Lets through only what a decoder can use, given the packets that it has missed.
class KeyframeGate {
 public:
  enum class Verdict : uint8_t {
    skip,
    pass,
    restart,  ///< The first keyframe after a gap. It needs its parameter sets.
  };

  /// Packets before the next one have been missed.
  void note_gap() { state_ = State::after_gap; }

  [[nodiscard]] Verdict judge(const LogRecord& record) {
    const int64_t pts_ns = record.info.pts_ns;
    if (record.kind == Kind::keyframe) {
      const bool restarts = std::exchange(state_, State::open) == State::after_gap;
      restart_pts_ns_ = restarts ? pts_ns : no_time;
      return restarts ? Verdict::restart : Verdict::pass;
    }
    if (state_ == State::at_start && record.kind == Kind::delta) note_gap();
    // In an open GOP, pictures that are shown before their keyframe refer to the GOP before it.
    const bool leads = record.kind == Kind::delta && pts_ns != no_time && pts_ns < restart_pts_ns_;
    return state_ == State::after_gap || leads ? Verdict::skip : Verdict::pass;
  }

 private:
  enum class State : uint8_t { at_start, after_gap, open };

  State state_ = State::at_start;
  int64_t restart_pts_ns_ = no_time;
};

}  // namespace cudaring::packets
