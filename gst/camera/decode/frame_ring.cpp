#include "gst/camera/decode/frame_ring.hpp"

#include "base/formats.hpp"
#include "gst/gobject/messages.hpp"
#include "gst/metadata/caps.hpp"

namespace cudaring::camera {
namespace {

ProducerOptions with_settings(ProducerOptions options, const Settings& settings) {
  options.address = settings.address;
  options.allow_lossless = settings.allow_lossless;
  options.permissions = settings.permissions;
  options.on_demand = true;
  return options;
}

/// Removes the flag DELTA_UNIT, since a decoded frame does not depend on any other.
FrameInfo take_description(GstBuffer* frame) {
  const bool is_delta = GST_BUFFER_FLAG_IS_SET(frame, GST_BUFFER_FLAG_DELTA_UNIT);
  GST_BUFFER_FLAG_UNSET(frame, GST_BUFFER_FLAG_DELTA_UNIT);
  return {.capture_time_ns = int64_t(GST_BUFFER_PTS(frame)), .keyframe = !is_delta};
}

}  // namespace

std::function<void(const ProducerEvent&)> forward_events(const Hooks& hooks) {
  return [&hooks](const ProducerEvent& event) {
    if (event.kind == ProducerEvent::Kind::warning) hooks.on_warning(event.message);
    if (event.kind == ProducerEvent::Kind::failed)
      hooks.on_failure(Error(ErrorCode::closed, event.message));
  };
}

FrameRing::FrameRing(const Settings& settings, Ref<GstCudaContext> context, const Hooks& hooks,
                     ProducerOptions options)
    : max_delay_(gst::from_seconds(settings.max_delay_s)),
      context_(std::move(context)),
      publisher_(messenger_.get(), with_settings(std::move(options), settings), context_,
                 describer_) {
  gst::on_messages(messenger_.get(), [this, &hooks](GstMessage* message) {
    if (message->type != GST_MESSAGE_WARNING && message->type != GST_MESSAGE_ERROR) return;
    if (message->type == GST_MESSAGE_ERROR) is_aborted_ = true;  // The pool aborted the ring.
    hooks.on_warning(gst::Complaint(message).text);
  });
}

FrameRing::~FrameRing() {
  producer().close();
  gst_bus_set_sync_handler(GST_ELEMENT_BUS(messenger_.get()), nullptr, nullptr, nullptr);
}

std::optional<Timeout> FrameRing::lossless_delay() const {
  const std::vector<PeerStats> consumers = producer().stats().consumers;
  if (std::ranges::count(consumers, Delivery::lossless, &PeerStats::delivery) == 0)
    return std::nullopt;
  const Timeout max_delay = max_delay_;
  return max_delay == Timeout(0) ? forever : max_delay;
}

void FrameRing::check_gpu() const try { producer().synchronize(); } catch (const Error& error) {
  if (error.code() != ErrorCode::closed) throw;
}

Ref<GstCaps> FrameRing::accepted_caps() const {
  std::string names;
  for (const formats::Format& format : formats::all) {
    if (!format.colours.order.empty()) names.append(names.empty() ? "" : ",").append(format.name);
  }
  const Ref readable(gst_caps_from_string(("video/x-raw(ANY),format={" + names + "}").c_str()));
  return Ref(gst::filtered(context_ ? gst::all_caps(Memory::cuda) : gst::all_caps_in(Memory::host),
                           readable.get()));
}

bool FrameRing::answer(GstQuery* query) const {
  if (GST_QUERY_TYPE(query) == GST_QUERY_ALLOCATION) return publisher_.propose_allocation(query);
  return GST_QUERY_TYPE(query) == GST_QUERY_CONTEXT &&
         gst_cuda_handle_context_query(messenger_.get(), query, context_.get());
}

void FrameRing::set_caps(GstCaps* caps) {
  if (caps == caps_.get()) return;
  caps_ = {};
  publisher_.set_caps(caps);
  caps_ = Ref<GstCaps>::share(caps);
}

bool FrameRing::publish(GstBuffer* frame) {
  const FrameInfo info = take_description(frame);
  bool has_waited = false;
  const auto attempt = [&](Timeout timeout) {
    const Status status = publisher_.publish(frame, info, timeout);
    has_waited |= status == Status::timeout;
    return status;
  };
  delay_limit_.publish(
      producer(), max_delay_,
      [&] { return std::optional(Timeout(now_ns() - info.capture_time_ns)); }, attempt);
  return has_waited;
}

void FrameRing::publish_patiently(GstBuffer* frame, const std::function<void()>& on_wait) {
  const FrameInfo info = take_description(frame);
  while (publisher_.publish(frame, info, std::chrono::milliseconds(100)) == Status::timeout)
    on_wait();
}

void FrameRing::skip(uint64_t frames) {
  for (; frames > 0; --frames) publisher_.skip();
}

}  // namespace cudaring::camera
