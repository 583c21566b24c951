#pragma once

#include <gst/base/gstpushsrc.h>

#include <atomic>

#include "gst/elements.hpp"
#include "gst/gobject/element.hpp"
#include "gst/gobject/properties.hpp"
#include "gst/source/settings.hpp"

namespace cudaring::gst {

inline bool is_streaming_thread(GstPad* pad) {
  GST_OBJECT_LOCK(pad);
  const bool is = GST_PAD_TASK(pad) && GST_PAD_TASK(pad)->thread == g_thread_self();
  GST_OBJECT_UNLOCK(pad);
  return is;
}

inline GType reconnect_type() {
  static constexpr GEnumValue reconnects[] = {
      {0, "never when lossless, else on-loss", "auto"},
      {1, "A dead producer is an error", "never"},
      {2, "After a death, wait for the next producer", "on-loss"},
      {3, "Wait for the next after a clean end too", "always"},
      {}};
  static const GType type = enum_type("GstCudaRingReconnect", reconnects);
  return type;
}

/// The base of the frame and packet sources. It is live, pauses and flushes without losing a
/// buffer, and leaves its ring when streaming ends. `Stream` is one run from start to stop, such as
/// SourceStream. `Self` creates it in `make_stream(settings)`.
template <class Self, class Settings, class Stream>
class RingSource : public Element<Self, Settings, GstPushSrc, GstPushSrcClass> {
  using Base = Element<Self, Settings, GstPushSrc, GstPushSrcClass>;
  friend Self;

  explicit RingSource(GstPushSrc* source) : Base(source) {
    gst_base_src_set_live(base(), TRUE);
    gst_base_src_set_format(base(), GST_FORMAT_TIME);
    gst_base_src_set_automatic_eos(base(), FALSE);  // A segment's end is not the stream's end.
    gst_pad_add_probe(
        GST_BASE_SRC_PAD(base()),
        static_cast<GstPadProbeType>(GST_PAD_PROBE_TYPE_EVENT_DOWNSTREAM |
                                     GST_PAD_PROBE_TYPE_QUERY_DOWNSTREAM),
        [](GstPad*, GstPadProbeInfo* info, gpointer self) {
          return Virtual<&RingSource::intercept>::call(self, info);
        },
        source, nullptr);
  }

 protected:
  /// Adds the properties and virtual methods that both sources have.
  static void describe_ring(GstPushSrcClass* klass);

  /// Answers the queries that do not depend on the kind of ring.
  gboolean common_query(GstQuery* query) {
    if (GST_QUERY_TYPE(query) == GST_QUERY_CUSTOM &&
        gst_structure_has_name(gst_query_get_structure(query), lossless_query)) {
      return this->settings().is_lossless();
    }
    return parent_base()->query(base(), query);
  }

  [[nodiscard]] GstBaseSrc* base() const { return GST_BASE_SRC_CAST(this->object()); }
  static GstBaseSrcClass* parent_base() { return GST_BASE_SRC_CLASS(Base::parent()); }

  [[nodiscard]] std::shared_ptr<Stream> stream() const {
    const Lock lock(mutex_);
    return stream_;
  }

  /// For the streaming thread. No lock is needed: that thread runs only between start() and stop().
  [[nodiscard]] Stream& streaming() const LOCKS_UNCHECKED { return *stream_; }

  GstStateChangeReturn change_state(GstStateChange transition) {
    // Closed ahead of stop(): the streaming thread may be stuck behind a GPU wait that only closing
    // the consumer ends.
    if (const auto running = stream(); running && transition == GST_STATE_CHANGE_PAUSED_TO_READY) {
      running->consumer().close();
    }
    pausing = transition == GST_STATE_CHANGE_PLAYING_TO_PAUSED ? this : nullptr;
    const GstStateChangeReturn result =
        Base::parent_element()->change_state(this->element(), transition);
    pausing = nullptr;
    return result;
  }

  /// Removes downstream's pools, or the base class would activate one that is never used.
  gboolean decide_allocation(GstQuery* query) {
    while (gst_query_get_n_allocation_pools(query) > 0)
      gst_query_remove_nth_allocation_pool(query, 0);
    return TRUE;
  }

 private:
  /// A pad probe for the queries and events of GstBaseSrc that have no virtual method.
  GstPadProbeReturn intercept(GstPadProbeInfo* info) {
    if (GST_IS_QUERY(info->data)) {
      // The base class asks for a pool as it starts, but our caps come only with the first frame.
      GstQuery* const query = GST_PAD_PROBE_INFO_QUERY(info);
      if (GST_QUERY_TYPE(query) != GST_QUERY_ALLOCATION) return GST_PAD_PROBE_OK;
      GstCaps* caps = nullptr;
      gst_query_parse_allocation(query, &caps, nullptr);
      return caps ? GST_PAD_PROBE_OK : GST_PAD_PROBE_DROP;
    }
    // Streaming always ends with EOS. Leave the ring then, or a lossless source would go on
    // blocking the producer.
    const auto running = stream();
    if (running && GST_EVENT_TYPE(GST_PAD_PROBE_INFO_EVENT(info)) == GST_EVENT_EOS) {
      running->leave();
      if (is_streaming_thread(GST_BASE_SRC_PAD(base()))) {
        unpushed_ = {};
        running->drop_unpushed();
      }
    }
    return GST_PAD_PROBE_OK;
  }

  gboolean start() {
    const Settings given = this->settings();
    // Locked first: a library thread may report a producer before `stream_` is assigned.
    const Lock lock(mutex_);
    stream_ = static_cast<Self&>(*this).make_stream(given);
    return TRUE;
  }

  gboolean stop() {
    const std::shared_ptr<Stream> last = stream();
    if (!last) return TRUE;
    unpushed_ = {};
    last->consumer().close();
    last->clear();
    const Lock lock(mutex_);
    last_stats_ = last->consumer().stats();
    stream_.reset();
    return TRUE;
  }

  gboolean unlock() {
    if (pausing != this) flushing_ = true;
    if (const auto running = stream()) running->consumer().interrupt();
    return TRUE;
  }

  gboolean unlock_stop() {
    // After a pause the base class calls this late, from the streaming thread, where it could undo
    // the unlock() of a flush. create() ends a pause itself.
    if (is_streaming_thread(GST_BASE_SRC_PAD(base()))) return TRUE;
    flushing_ = false;
    if (const auto running = stream()) running->consumer().resume();
    return TRUE;
  }

  gboolean negotiate() { return streaming().negotiate(); }

  GstFlowReturn create(GstBuffer** buffer) {
    if (streaming().has_left()) {
      if (GST_PAD_IS_EOS(GST_BASE_SRC_PAD(base()))) return GST_FLOW_EOS;
      // A flush has undone the EOS at which the source left the ring, so join it again.
      stop();
      start();
      if (flushing_) return GST_FLOW_FLUSHING;
    }
    GstFlowReturn flow = unpushed_ ? GST_FLOW_OK : streaming().next(unpushed_);
    // Wait out a pause here. If the pause ended before this returned FLUSHING, the base class would
    // stop streaming permanently.
    while (flow == GST_FLOW_FLUSHING && !flushing_ &&
           !GST_PAD_IS_FLUSHING(GST_BASE_SRC_PAD(base()))) {
      streaming().consumer().resume();
      if (flushing_) break;
      flow = gst_base_src_wait_playing(base());
      if (flow == GST_FLOW_OK) flow = streaming().next(unpushed_);
    }
    if (flow == GST_FLOW_OK) *buffer = Ref(unpushed_).release();
    return flow;
  }

  /// The base class calls this once it has accepted the buffer. It gives no times, so the base
  /// class does not wait for the clock.
  void get_times(GstBuffer* /*buffer*/, GstClockTime* /*start*/, GstClockTime* /*end*/) {
    unpushed_ = {};
  }

  [[nodiscard]] ConsumerStats stats() const {
    const Lock lock(mutex_);
    return stream_ ? stream_->consumer().stats() : last_stats_;
  }

  /// The source that this thread is pausing. unlock() is not told why it is called.
  static inline thread_local const RingSource* pausing = nullptr;
  std::atomic<bool> flushing_ = false;

  /// The base class discards a buffer if the pipeline pauses during create(). So the buffer is kept
  /// here until get_times() shows that it was accepted, and create() gives it again otherwise.
  Ref<GstBuffer> unpushed_;

  mutable Mutex mutex_;  // Taken before the consumer's own.
  std::shared_ptr<Stream> stream_ GUARDED_BY(mutex_);
  ConsumerStats last_stats_ GUARDED_BY(mutex_);
};

template <class Self, class Settings, class Stream>
void RingSource<Self, Settings, Stream>::describe_ring(GstPushSrcClass* klass) {
  GST_ELEMENT_CLASS(klass)->change_state = Virtual<&RingSource::change_state>::call;
  GstBaseSrcClass* const base_class = GST_BASE_SRC_CLASS(klass);
  base_class->start = Virtual<&RingSource::start>::call;
  base_class->stop = Virtual<&RingSource::stop>::call;
  base_class->unlock = Virtual<&RingSource::unlock>::call;
  base_class->unlock_stop = Virtual<&RingSource::unlock_stop>::call;
  base_class->negotiate = Virtual<&RingSource::negotiate>::call;
  base_class->decide_allocation = Virtual<&RingSource::decide_allocation>::call;
  base_class->get_times = Virtual<&RingSource::get_times>::call;
  klass->create = Virtual<&RingSource::create>::call;

  const ConsumerOptions defaults;
  Base::add_setting(klass, &Settings::address, address_spec());
  Base::add_setting(
      klass, &Settings::name,
      g_param_spec_string("consumer-name", "Consumer name",
                          "Shown in the producer's stats, at most 64 bytes (empty = the "
                          "program and its PID)",
                          "", set_when_stopped));
  Base::add_setting(
      klass, &Settings::connection_timeout_s,
      g_param_spec_uint("connection-timeout", "Connection timeout",
                        "Seconds to wait for the first producer (0 = for ever)", 0, G_MAXINT,
                        defaults.connection_timeout / std::chrono::seconds(1), set_when_stopped));
  Base::add_setting(
      klass, &Settings::reconnect,
      g_param_spec_enum("reconnect", "Reconnect", "What happens when the producer goes",
                        reconnect_type(), 0, set_when_stopped));
  Base::add_reading(
      klass, [](Self& self, GValue* value) { g_value_set_boolean(value, self.stats().connected); },
      g_param_spec_boolean("connected", "Connected", "Whether there is a producer now", FALSE,
                           read_only));
  Base::add_reading(
      klass,
      [](Self& self, GValue* value) {
        g_value_take_boxed(value, to_structure("cudaring-consumer-stats", to_fields(self.stats())));
      },
      g_param_spec_boxed("ring-stats", "Ring statistics",
                         "Frames delivered, dropped and copied, reconnects and latency",
                         GST_TYPE_STRUCTURE, read_only));
}

}  // namespace cudaring::gst
