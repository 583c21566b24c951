#include "gst/regions/region_feed.hpp"

#include "gst/source/delivery.hpp"

namespace cudaring::gst {
namespace {

using namespace std::chrono_literals;

/// How much older than the one before it a frame may be, without the ring being opened anew.
constexpr int64_t step_back_ns = Timeout(1s).count();

/// How long a model may take to start, before the element warns that it is absent.
constexpr Timeout absence_patience = 5s;

/// A model's first few results are often late, so it warns only once all have been for this long.
constexpr Timeout lateness_patience = 2s;

/// Keeps a producer that floods its ring from holding a frame up.
constexpr int most_results_for_a_frame = 1 << 16;

}  // namespace

RegionFeed::RegionFeed(GstElement* element, std::string address, Timeout latency, Timeout hold)
    : element_(element), address_(std::move(address)), latency_(latency), hold_(hold) {
  open_from(now_ns() - step_back_ns);
}

std::shared_ptr<PacketConsumer> RegionFeed::consumer() const {
  const Lock lock(mutex_);
  return consumer_;
}

/// Reads the ring from far enough back in its history for a frame of that time.
void RegionFeed::open_from(int64_t capture_time_ns) {
  timeline_ = RegionTimeline(hold_);
  earliest_frame_ns_ = capture_time_ns;
  last_heard_ns_ = now_ns();
  const Timeout age(std::max<int64_t>(last_heard_ns_ - capture_time_ns, 0));
  auto opened = std::make_shared<PacketConsumer>(
      PacketConsumerOptions{.address = address_,
                            .rewind = age + hold_,
                            .connection_timeout = forever,
                            .reconnect = Reconnect::always,
                            .on_event = [this](const ConsumerEvent& event) {
                              has_connected_ = true;
                              post_event(element_, address_, event);
                            }});
  const Lock lock(mutex_);
  std::swap(consumer_, opened);
}

void RegionFeed::set_flushing(bool flushing) {
  is_flushing_ = flushing;
  consumer()->interrupt();
}

void RegionFeed::note_overrun() {
  last_overrun_ns_ = now_ns();
  consumer()->interrupt();
}

std::vector<Region> RegionFeed::wait_for(const RegionTimeline::Key& frame, int64_t arrival_ns,
                                         uint32_t width, uint32_t height) {
  const int64_t earliest_ns = frame.capture_time_ns - step_back_ns;
  if (frame.capture_time_ns < earliest_frame_ns_) open_from(earliest_ns);
  earliest_frame_ns_ = std::max(earliest_frame_ns_, earliest_ns);
  timeline_.forget_before(earliest_frame_ns_);

  read_results(frame, arrival_ns);
  if (!has_connected_ && Timeout(now_ns() - last_heard_ns_) > absence_patience) {
    warn_(fmt::format("No regions at {}. The video goes on without them until a model publishes",
                      printable(address_)));
  }
  return timeline_.regions_of(frame, width, height);
}

Timeout RegionFeed::time_left_for(int64_t arrival_ns) const {
  const int64_t since_ns =
      arrival_ns <= last_overrun_ns_ ? std::min(arrival_ns, last_heard_ns_) : arrival_ns;
  return latency_ - Timeout(now_ns() - since_ns);
}

/// Reads the results that have come, and waits for more until the frame is settled.
void RegionFeed::read_results(const RegionTimeline::Key& frame, int64_t arrival_ns) {
  const std::shared_ptr<PacketConsumer> ring = consumer();
  for (int reads = 0; reads < most_results_for_a_frame; ++reads) {
    // Resumed before the flags are read, so that no change to them is missed.
    ring->resume();
    const bool is_settled = timeline_.is_settled(frame);
    if (is_flushing_ || (is_settled && timeline_.is_full())) return;
    Packet packet;
    const Status status = ring->next(packet, is_settled ? 0ns : time_left_for(arrival_ns));
    if (status == Status::ok) {
      add(packet);
    } else if (status != Status::interrupted) {
      if (!is_settled) given_up_ns_ = frame.capture_time_ns;
      return;
    }
  }
}

void RegionFeed::add(const Packet& packet) {
  std::optional<RegionResult> result;
  try {
    result = result_in(packet);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::protocol) throw;
    return consumer()->drop_producer(packet, error.what());
  }
  if (!result) {
    fail(ErrorCode::incompatible,
         "The ring at {} has no regions, but {}. Give the address of a RegionProducer's ring, "
         "such as door.people",
         address_, packet.info().caps.empty() ? "plain bytes" : media_type_of(packet.info().caps));
  }
  last_heard_ns_ = now_ns();
  const bool is_late = result->capture_time_ns <= given_up_ns_ &&
                       result->capture_time_ns < packet.publish_time_ns() - latency_.count();
  late_since_ns_ = is_late ? late_since_ns_.value_or(last_heard_ns_) : std::optional<int64_t>();
  if (is_late && Timeout(last_heard_ns_ - *late_since_ns_) > lateness_patience) {
    warn_(
        fmt::format("The regions at {} come too late for their frames, so boxes lag or are "
                    "missing. Raise latency, which is {} ms",
                    printable(address_), latency_ / 1ms));
  }
  timeline_.add(std::move(*result));
}

}  // namespace cudaring::gst
