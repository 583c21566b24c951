#include "gst/source/source_stream.hpp"

#include <algorithm>

#include "base/enum_names.hpp"
#include "gst/gobject/properties.hpp"
#include "gst/metadata/caps.hpp"
#include "gst/metadata/metas.hpp"
#include "gst/metadata/references.hpp"

namespace cudaring::gst {
namespace {

using namespace std::chrono_literals;

Restamper::Mode stamp_mode(const SourceSettings& settings) {
  switch (settings.timestamp_mode) {
    case TimestampMode::clock: return Restamper::Mode::clock;
    case TimestampMode::original: return Restamper::Mode::original;
    case TimestampMode::continuous: return Restamper::Mode::continuous;
    case TimestampMode::automatic: break;
  }
  return settings.is_lossless() ? Restamper::Mode::original_or_made : Restamper::Mode::clock;
}

GstClockTime frame_duration(const GstCaps* caps) {
  const GstVideoInfo info = video_info_of(caps);
  if (info.fps_n <= 0 || info.fps_d <= 0) return GST_CLOCK_TIME_NONE;
  return gst_util_uint64_scale_int(GST_SECOND, info.fps_d, info.fps_n);
}

}  // namespace

SourceStream::SourceStream(GstBaseSrc* source, SourceSettings settings, SharedContext& context)
    : source_(source),
      settings_(std::move(settings)),
      context_(context),
      restamper_(stamp_mode(settings_)),
      consumer_(consumer_options()) {}

ConsumerOptions SourceStream::consumer_options() {
  ConsumerOptions options = static_cast<const ConsumerOptions&>(settings_);
  options.connection_timeout = connection_timeout_of(settings_.connection_timeout_s);
  options.rewind = from_seconds(settings_.rewind_s);
  options.duration = from_seconds(settings_.duration_s);
  options.context_for = [this](int device) { return context_of(context_.ensure(device)); };
  options.on_event = [this](const ConsumerEvent& event) { report(event); };
  return options;
}

Ref<GstCaps> SourceStream::offers() const {
  const Lock lock(mutex_);
  return offers_;
}

GstClockTime SourceStream::queue_time() const {
  const Lock lock(mutex_);
  if (settings_.is_lossless() || !GST_CLOCK_TIME_IS_VALID(frame_duration_)) {
    return GST_CLOCK_TIME_NONE;
  }
  return frame_duration_ * (settings_.delivery == Delivery::latest ? 1 : settings_.buffer_size);
}

void SourceStream::note_resumed() {
  // The producer ran on during the pause, unless this consumer is lossless and held it up.
  if (!settings_.is_lossless()) restamper_.break_continuity();
}

void SourceStream::leave() {
  // At the end of the producer's stream, the consumer has already left by itself.
  if (!ring_ended_ && !left_.exchange(true)) consumer_.leave();
}

GstFlowReturn SourceStream::next(Ref<GstBuffer>& buffer) {
  while (!arrival_) {
    buffers_->prepare();
    Frame frame;
    const Status status = take(frame);
    if (status == Status::interrupted) return GST_FLOW_FLUSHING;
    try {
      status == Status::ok ? read(frame) : events_.read(consumer_.final_stream_data());
    } catch (const Error& error) {
      if (error.code() != ErrorCode::protocol) throw;
      if (frame) consumer_.drop_producer(frame, error.what());
    }
    if (status == Status::ended) {
      ring_ended_ = true;
      if (negotiated_) events_.push();
      return GST_FLOW_EOS;
    }
  }
  return deliver(buffer);
}

Status SourceStream::take(Frame& frame) {
  if (!warned_of_max_held_ && consumer_.referenced() >= settings_.max_held) {
    if (const Status status = consumer_.next(frame, 1s); status != Status::timeout) return status;
    warned_of_max_held_ = consumer_.referenced() >= settings_.max_held;
    if (warned_of_max_held_) {
      post_warning(GST_ELEMENT_CAST(source_),
                   fmt::format("Downstream holds all {} frames of {} and gets no more until it "
                               "releases one. Raise max-held, or set io-mode=auto",
                               settings_.max_held, printable(settings_.address)));
    }
  }
  return consumer_.next(frame);
}

/// Parses the frame's caps, metas and events, so that corrupt ones are found before any push.
void SourceStream::read(Frame& frame) {
  if (frame.tensor()) {
    fail(ErrorCode::incompatible,
         "The ring at {} shares tensors, and not pictures. Read it with a Consumer in Python, C++ "
         "or C",
         settings_.address);
  }
  const bool new_producer = frame.stream_id() != stream_id_;
  if (new_producer) events_.start_producer(frame.sequence() - frame.dropped_before() - 1);
  ReceivedMetas metas(frame.info().metadata, frame.layout().width, frame.layout().height);
  warn_of_metas(metas, warn_);
  if (buffers_->note_format(frame) || new_producer) negotiated_ = false;
  const uint64_t flushes = events_.log().flushes();
  events_.read(frame.info().stream_data);

  stream_id_ = frame.stream_id();
  ring_memory_ = frame.memory();
  const bool jumped = new_producer || events_.log().flushes() != flushes;
  if (jumped) restamper_.break_continuity();
  arrival_.emplace(Arrival{std::move(frame), std::move(metas), jumped});
}

GstFlowReturn SourceStream::deliver(Ref<GstBuffer>& buffer) {
  if (!negotiated_) {
    const bool agreed = gst_base_src_negotiate(source_) != FALSE;
    if (GST_PAD_IS_FLUSHING(GST_BASE_SRC_PAD(source_))) return GST_FLOW_FLUSHING;
    if (!agreed) return GST_FLOW_NOT_NEGOTIATED;
    negotiated_ = true;
  }
  auto [frame, metas, jumped] = std::move(*arrival_);
  arrival_.reset();

  const FrameInfo info = frame.info();
  const uint64_t sequence = frame.sequence();
  const Origin origin = frame.origin();
  const uint64_t batched_by = frame.batched_by();
  const bool skips = settings_.max_fps > 0 || settings_.keyframes_only;
  const bool dropped = !skips && frame.dropped_before() > 0;
  guint flags = jumped || dropped ? GST_BUFFER_FLAG_DISCONT : 0;
  if (frame.progress() == Progress::unfinished) flags |= GST_BUFFER_FLAG_CORRUPTED;

  // From here on, the views in `info` are not used: the frame may be gone.
  buffer = should_copy(frame) ? buffers_->copy(std::move(frame)) : buffers_->lend(std::move(frame));
  buffer = recycler_->with_room_for(metas.analytics_parts(), std::move(buffer));
  GST_BUFFER_FLAG_SET(buffer.get(), flags);
  metas.add_to(buffer.get());
  describe_buffer(buffer.get(), info, info.pts_ns);
  set_origin(buffer.get(), origin, batched_by);

  const Moment now =
      now_in(GST_ELEMENT_CAST(source_)).value_or(Moment{now_ns() - started_ns_, now_ns()});
  if (const auto segment = restamper_.stamp(buffer.get(), info, events_.log().segment(), now)) {
    GST_CAT_DEBUG_OBJECT(cudaring_debug, source_, "New %" GST_SEGMENT_FORMAT, &*segment);
    gst_base_src_push_segment(source_, &*segment);
  }
  events_.push();
  if (dropped)
    post_qos(GST_ELEMENT_CAST(source_), buffer.get(), restamper_.running_time(), consumer_.stats());

  const Lock lock(mutex_);
  last_delivered_ = {sequence, GST_BUFFER_PTS(buffer.get())};
  return GST_FLOW_OK;
}

bool SourceStream::should_copy(const Frame& frame) const {
  if (settings_.io_mode == IoMode::copy || !buffers_->can_lend(frame)) return true;
  // referenced() counts this frame too. Copying the one that reaches max-held releases it at once,
  // so the source can always take the next.
  return settings_.io_mode == IoMode::automatic && consumer_.referenced() >= settings_.max_held;
}

bool SourceStream::negotiate() {
  const Ref<GstCaps> offers = buffers_->offers();
  if (!offers) return true;  // Caps come with the first frame.
  const Ref best(gst_caps_copy_nth(offers.get(), 0));
  const GstClockTime duration = frame_duration(best.get());
  restamper_.set_frame_period(static_cast<int64_t>(duration));
  bool new_rate = false;
  {
    const Lock lock(mutex_);
    offers_ = offers;
    new_rate = std::exchange(frame_duration_, duration) != duration;
  }
  if (new_rate) {
    gst_element_post_message(GST_ELEMENT_CAST(source_),
                             gst_message_new_latency(GST_OBJECT_CAST(source_)));
  }

  GstPad* const pad = GST_BASE_SRC_PAD(source_);
  const Ref wanted(gst_pad_peer_query_caps(pad, offers.get()));
  for (guint i = 0; i < gst_caps_get_size(offers.get()); ++i) {
    const Ref caps(gst_caps_copy_nth(offers.get(), i));
    if (gst_caps_can_intersect(caps.get(), wanted.get()) &&
        gst_pad_peer_query_accept_caps(pad, caps.get()) &&
        gst_base_src_set_caps(source_, caps.get())) {
      return true;
    }
  }
  if (!GST_PAD_IS_FLUSHING(pad)) {
    post(GST_ELEMENT_CAST(source_), GST_MESSAGE_ERROR, GST_CORE_ERROR, GST_CORE_ERROR_NEGOTIATION,
         printable(fmt::format("Not negotiated: downstream cannot take the frames of {}, which are "
                               "{}. Add a converter, such as cudaconvertscale or videoconvertscale",
                               settings_.address, take_string(gst_caps_to_string(best.get())))));
  }
  return false;
}

void SourceStream::decide_allocation(GstQuery* query) {
  GstCaps* caps = nullptr;
  gst_query_parse_allocation(query, &caps, nullptr);
  if (caps && buffers_->offers()) {
    Ref<GstCudaContext> context;
    if (ring_memory_ == Memory::cuda) {
      context = context_.get();
    } else if (memory_of(caps) == Memory::cuda) {
      context = context_.ensure(settings_.device);
    }
    buffers_->configure(query, context);
  }
}

/// Runs on a library thread, so the messages are posted even while the streaming thread is
/// stuck.
void SourceStream::report(ConsumerEvent event) {
  if (const Lock lock(mutex_); std::ranges::count(event.unfinished, last_delivered_.first) > 0) {
    event.message += take_string(
        g_strdup_printf(" (PTS %" GST_TIME_FORMAT ")", GST_TIME_ARGS(last_delivered_.second)));
  }
  post_event(GST_ELEMENT_CAST(source_), settings_.address, event);
}

}  // namespace cudaring::gst
