#pragma once

#include <gst/base/gstbasesink.h>

#include <algorithm>
#include <atomic>

#include "cudaring/producer.hpp"
#include "gst/gobject/element.hpp"
#include "gst/gobject/properties.hpp"
#include "gst/sink/buffer_describer.hpp"
#include "gst/sink/delay_limit.hpp"
#include "gst/sink/eos_listener.hpp"
#include "gst/sink/pipeline_errors.hpp"
#include "gst/sink/schedule.hpp"
#include "gst/sink/truncation.hpp"

namespace cudaring::gst {

struct RingSinkSettings {
  std::string address;
  guint wait_for_consumers;
  bool allow_lossless;
  guint permissions;
  gdouble max_delay_s;
};

/// The base of the frame and packet sinks. It owns the producer in PAUSED and PLAYING, waits for
/// consumers, forwards events, and posts messages. `Ring` is the producer's class. `Self` creates
/// it in `open(settings, on_event)`, releases it in `close(last_stats)`, and renders.
template <class Self, class Settings, class Ring>
class RingSink : public Element<Self, Settings, GstBaseSink, GstBaseSinkClass> {
  using Base = Element<Self, Settings, GstBaseSink, GstBaseSinkClass>;
  friend Self;

  explicit RingSink(GstBaseSink* sink) : Base(sink), schedule_(sink) {
    gst_base_sink_set_last_sample_enabled(sink, FALSE);  // The last sample would hold a slot.
    gst_base_sink_set_processing_deadline(sink, 0);      // A deadline would delay live frames.
  }

 protected:
  using OnEvent = std::function<void(const ProducerEvent&)>;

  /// Adds the properties, signals and virtual methods that both sinks have.
  static void describe_ring(GstBaseSinkClass* klass);

  /// The base class's start() is not used to open the ring, because that runs before READY, in
  /// which properties may still change.
  GstStateChangeReturn change_state(GstStateChange transition) {
    const bool starting = transition == GST_STATE_CHANGE_READY_TO_PAUSED;
    if (starting) open_ring();
    const GstStateChangeReturn result =
        Base::parent_element()->change_state(this->element(), transition);
    if (starting ? result == GST_STATE_CHANGE_FAILURE
                 : transition == GST_STATE_CHANGE_PAUSED_TO_READY) {
      close_ring();
    }
    return result;
  }

  // For the streaming thread.

  [[nodiscard]] Schedule& schedule() { return schedule_; }
  [[nodiscard]] BufferDescriber& describer() { return *describer_; }
  [[nodiscard]] bool awaits_consumers() const { return awaited_consumers_ > 0; }

  GstFlowReturn wait_for_consumers() {
    constexpr std::chrono::milliseconds eos_poll_time{100};
    const GstFlowReturn flow = persist([&] {
      Status status = Status::timeout;
      while (status == Status::timeout && !eos_listener_->heard()) {
        status = producer()->wait_for_consumers(awaited_consumers_, eos_poll_time);
      }
      return status;
    });
    if (flow == GST_FLOW_OK) awaited_consumers_ = 0;
    return flow;
  }

  /// Aborts the ring if `action` throws. Upstream answers an error with EOS, which consumers would
  /// otherwise take for a clean end.
  template <class Action>
  std::invoke_result_t<Action> abort_on_error(Action action) {
    try {
      return action();
    } catch (const std::exception& error) {
      producer()->abort(error.what());
      throw;
    }
  }

  /// Repeats `attempt` when a pause has interrupted it, and gives up on a flush.
  template <class Attempt>
  GstFlowReturn persist(Attempt attempt) {
    while (attempt() == Status::interrupted) {
      if (!unlocked_) return GST_FLOW_ERROR;  // The producer failed, and report() posts why.
      const GstFlowReturn flow = gst_base_sink_wait_preroll(this->object());
      if (flow != GST_FLOW_OK) return flow;
    }
    return GST_FLOW_OK;
  }

  /// Calls `attempt(timeout)` until the buffer is published, and applies `max-delay`.
  template <class Attempt>
  GstFlowReturn publish_in_time(Ring& ring, GstBuffer* buffer, Attempt attempt) {
    return abort_on_error([&] {
      return persist([&] {
        if (schedule_.upstream_can_wait()) return attempt(forever);
        return delay_limit_.publish(
            ring, max_delay_, [&] { return schedule_.lateness(buffer); }, attempt);
      });
    });
  }

 private:
  void open_ring() {
    const Settings given = this->settings();
    describer_.emplace(this->element());
    errors_.emplace(this->element());
    has_ended_ = false;
    // The control task may report a consumer at once, and has to wait until `producer_` is set.
    Lock opening(opening_);
    auto opened = static_cast<Self&>(*this).open(given, [this](const ProducerEvent& event) {
      {
        const Lock wait_until_open(opening_);
      }
      report(event);
    });
    {
      const Lock lock(mutex_);
      producer_ = std::move(opened);
    }
    opening.unlock();
    max_delay_ = from_seconds(given.max_delay_s);
    delay_limit_ = {};
    awaited_consumers_ = given.wait_for_consumers;
    if (awaited_consumers_ > 0) eos_listener_.emplace(this->element());
  }

  void close_ring() {
    eos_listener_.reset();
    const std::shared_ptr<Ring> ring = producer();
    const ProducerStats last = ring->stats();
    ProducerStats final_stats = last;
    final_stats.consumers.clear();
    if (has_ended_ || !abort_if_failed(PipelineErrors::From::anywhere)) ring->close();
    {
      const Lock lock(mutex_);
      producer_.reset();
      last_stats_ = std::move(final_stats);
    }
    static_cast<Self&>(*this).close(last);
    describer_.reset();
    truncation_ = {};
    schedule_.reset();
  }

  /// Passes the pipeline's error on to the consumers, if there is one. They would otherwise take
  /// the EOS or the stop that follows it for a clean end.
  bool abort_if_failed(PipelineErrors::From from) {
    const std::shared_ptr<Ring> ring = producer();
    const std::optional<std::string> error = errors_->first(from, ring->stats().frames > 0);
    if (!error) return false;
    admit_awaited_consumers(*ring);
    abort_after_last_frame(*ring, "its pipeline failed: " + *error);
    return true;
  }

  /// Warns of a truncated input file. A lossless consumer counts on the whole file, so the ring
  /// then fails too.
  bool abort_if_truncated() {
    const std::optional<std::string> file = truncation_.find_truncated_input_of(this->element());
    if (!file) return false;
    post_warning(this->element(), *file + " is truncated");
    const std::shared_ptr<Ring> ring = producer();
    admit_awaited_consumers(*ring);
    if (std::ranges::count(ring->stats().consumers, Delivery::lossless, &PeerStats::delivery) == 0)
      return false;
    abort_after_last_frame(*ring, *file + " is truncated");
    return true;
  }

  /// A pipeline can fail before consumers that are already waiting have had time to connect.
  void admit_awaited_consumers(Ring& ring) {
    constexpr std::chrono::seconds connecting_time{1};
    if (!awaits_consumers()) return;
    ring.resume();
    (void)ring.wait_for_consumers(awaited_consumers_, connecting_time);
    if (unlocked_) ring.interrupt();
  }

  static void abort_after_last_frame(Ring& ring, const std::string& reason) {
    // A lossless consumer gets the frames from before the error, once the GPU has written them.
    if constexpr (requires { ring.synchronize(); }) never_throw([&] { ring.synchronize(); });
    ring.abort(reason);
  }

  gboolean unlock() {
    unlocked_ = true;
    if (const auto ring = producer()) ring->interrupt();
    return TRUE;
  }

  gboolean unlock_stop() {
    if (const auto ring = producer()) ring->resume();
    unlocked_ = false;
    return TRUE;
  }

  gboolean event(GstEvent* event) {
    Ref owned(event);
    const bool serialized =
        (gst_event_type_get_flags(GST_EVENT_TYPE(event)) & GST_EVENT_TYPE_SERIALIZED) != 0;
    if (serialized && describer_) describer_->handle_event(event);
    if (GST_EVENT_TYPE(event) == GST_EVENT_STREAM_START)
      truncation_.open_inputs_of(this->element());
    if (GST_EVENT_TYPE(event) == GST_EVENT_FLUSH_STOP) schedule_.reset();
    if (GST_EVENT_TYPE(event) == GST_EVENT_SEGMENT) has_ended_ = false;
    return Base::parent()->event(this->object(), owned.release());
  }

  GstFlowReturn wait_event(GstEvent* event) try {
    const GstFlowReturn flow = Base::parent()->wait_event(this->object(), event);
    if (flow != GST_FLOW_OK || GST_EVENT_TYPE(event) != GST_EVENT_EOS) return flow;
    if (abort_if_failed(PipelineErrors::From::upstream) || abort_if_truncated()) return GST_FLOW_OK;
    has_ended_ = true;
    return persist([&] { return producer()->finish(forever, describer_->stream_data()); });
  } catch (const Error& error) {
    if (error.code() != ErrorCode::closed) throw;
    return GST_FLOW_OK;  // This EOS is upstream's answer to an error that aborted the ring.
  }

  /// Turns a producer's event into signals and bus messages. Runs on the control task.
  void report(const ProducerEvent& event) {
    const auto alive = Ref<GstElement>::share(this->element());
    switch (event.kind) {
      case ProducerEvent::Kind::consumer_connected:
      case ProducerEvent::Kind::consumer_disconnected: {
        const bool came = event.kind == ProducerEvent::Kind::consumer_connected;
        GST_CAT_INFO_OBJECT(cudaring_debug, this->object(), "Consumer %s %s %s",
                            event.consumer.c_str(),
                            came ? "connected" : "disconnected:", event.message.c_str());
        g_signal_emit_by_name(this->object(), came ? "consumer-connected" : "consumer-disconnected",
                              event.consumer.c_str());
        g_object_notify(G_OBJECT(this->object()), "num-consumers");
        break;
      }
      case ProducerEvent::Kind::demand_changed: break;
      case ProducerEvent::Kind::warning: post_warning(this->element(), event.message); break;
      case ProducerEvent::Kind::failed:
        post(this->element(), GST_MESSAGE_ERROR, GST_RESOURCE_ERROR, GST_RESOURCE_ERROR_FAILED,
             event.message);
        break;
    }
  }

  void report_source(const gchar* state, const gchar* error) {
    if (const auto ring = producer()) ring->report_source(state ? state : "", error ? error : "");
  }

  [[nodiscard]] std::shared_ptr<Ring> producer() const {
    const Lock lock(mutex_);
    return producer_;
  }

  [[nodiscard]] ProducerStats stats() const {
    const Lock lock(mutex_);
    return producer_ ? producer_->stats() : last_stats_;
  }

  std::atomic<bool> unlocked_ = false;

  // For the streaming thread, and for open_ring() and close_ring(), when that thread is stopped.
  std::optional<BufferDescriber> describer_;
  Schedule schedule_;
  Timeout max_delay_{0};
  DelayLimit delay_limit_;
  guint awaited_consumers_ = 0;
  std::optional<EosListener> eos_listener_;
  std::optional<PipelineErrors> errors_;
  TruncationCheck truncation_;
  bool has_ended_ = false;  // With a clean EOS, and no new segment since.

  Mutex opening_;        // Taken before `mutex_`.
  mutable Mutex mutex_;  // Taken before the producer's.
  std::shared_ptr<Ring> producer_ GUARDED_BY(mutex_);
  ProducerStats last_stats_ GUARDED_BY(mutex_);
};

template <class Self, class Settings, class Ring>
void RingSink<Self, Settings, Ring>::describe_ring(GstBaseSinkClass* klass) {
  GST_ELEMENT_CLASS(klass)->change_state = Virtual<&RingSink::change_state>::call;
  klass->unlock = Virtual<&RingSink::unlock>::call;
  klass->unlock_stop = Virtual<&RingSink::unlock_stop>::call;
  klass->event = Virtual<&RingSink::event>::call;
  klass->wait_event = Virtual<&RingSink::wait_event>::call;
  for (const char* const name : {"consumer-connected", "consumer-disconnected"}) {
    g_signal_new(name, G_TYPE_FROM_CLASS(klass), G_SIGNAL_RUN_LAST, 0, nullptr, nullptr, nullptr,
                 G_TYPE_NONE, 1, G_TYPE_STRING);
  }
  g_signal_new_class_handler(
      "report-source", G_TYPE_FROM_CLASS(klass), GSignalFlags(G_SIGNAL_RUN_LAST | G_SIGNAL_ACTION),
      G_CALLBACK(&Virtual<&RingSink::report_source>::template call<GstElement>), nullptr, nullptr,
      nullptr, G_TYPE_NONE, 2, G_TYPE_STRING, G_TYPE_STRING);

  Base::add_setting(klass, &Settings::address, address_spec());
  Base::add_setting(
      klass, &Settings::wait_for_consumers,
      g_param_spec_uint("wait-for-consumers", "Wait for consumers",
                        "Hold the first frame until this many consumers are connected", 0,
                        limits::consumers, 0, set_when_stopped));
  Base::add_setting(klass, &Settings::allow_lossless, allow_lossless_spec(set_when_stopped));
  Base::add_setting(klass, &Settings::max_delay_s, max_delay_spec(set_when_stopped));
  Base::add_setting(klass, &Settings::permissions, permissions_spec(set_when_stopped));
  Base::add_reading(
      klass,
      [](Self& self, GValue* value) {
        const auto ring = self.producer();
        g_value_set_uint(value, ring ? ring->num_consumers() : 0);
      },
      g_param_spec_uint("num-consumers", "Number of consumers", "Consumers connected now", 0,
                        limits::consumers, 0, read_only));
  Base::add_reading(
      klass,
      [](Self& self, GValue* value) {
        g_value_take_boxed(value, to_structure("cudaring-producer-stats", to_fields(self.stats())));
      },
      producer_stats_spec());
}

}  // namespace cudaring::gst
