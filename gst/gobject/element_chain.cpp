#include "gst/gobject/element_chain.hpp"

#include "gst/gobject/messages.hpp"

namespace cudaring::gst {
namespace {

Ref<GstPad> make_pad(const char* name, GstPadDirection direction, ElementChain* owner) {
  Ref pad(GST_PAD_CAST(gst_object_ref_sink(gst_pad_new(name, direction))));
  gst_pad_set_element_private(pad.get(), owner);
  return pad;
}

ElementChain& chain_of(GstPad* pad) {
  return *static_cast<ElementChain*>(gst_pad_get_element_private(pad));
}

gboolean answer_as_live_source(GstPad* pad, GstObject* parent, GstQuery* query) {
  if (GST_QUERY_TYPE(query) != GST_QUERY_LATENCY) return gst_pad_query_default(pad, parent, query);
  gst_query_set_latency(query, TRUE, 0, GST_CLOCK_TIME_NONE);
  return TRUE;
}

}  // namespace

/// Runs `action`. If it throws, stores the exception for the pushing thread, and returns false.
template <class Action>
bool ElementChain::guard(Action action) noexcept try {
  action();
  return true;
} catch (...) {
  const Lock lock(mutex_);
  if (!failure_) failure_ = std::current_exception();
  return false;
}

ElementChain::ElementChain(const Elements& elements, Output output)
    : output_(std::move(output)),
      input_(make_pad("input", GST_PAD_SRC, this)),
      outlet_(make_pad("outlet", GST_PAD_SINK, this)),
      first_name_(G_OBJECT_TYPE_NAME(elements.front().get())) {
  on_messages(pipeline_.get(), [this](GstMessage* message) {
    if (GST_MESSAGE_TYPE(message) != GST_MESSAGE_ERROR) return;
    guard([&] { fail(ErrorCode::incompatible, "{}", Complaint(message).text); });
  });
  add_chain(pipeline_.get(), elements);
  gst_pad_set_query_function(input_.get(), answer_as_live_source);
  gst_pad_link_full(input_.get(), pad_of(elements.front(), "sink").get(),
                    GST_PAD_LINK_CHECK_NOTHING);
  if (const Ref<GstPad> last = pad_of(elements.back(), "src")) link_output(last);
  gst_pad_set_active(input_.get(), TRUE);
  if (gst_element_set_state(pipeline_.get(), GST_STATE_PLAYING) == GST_STATE_CHANGE_FAILURE) {
    gst_element_set_state(pipeline_.get(), GST_STATE_NULL);
    throw_if_failed();
    fail(ErrorCode::incompatible, "{} does not start", first_name_);
  }
}

ElementChain::~ElementChain() {
  gst_element_set_state(pipeline_.get(), GST_STATE_NULL);
  gst_bus_set_sync_handler(GST_ELEMENT_BUS(pipeline_.get()), nullptr, nullptr, nullptr);
}

void ElementChain::link_output(const Ref<GstPad>& last) {
  const auto on_buffer = +[](GstPad* pad, GstObject*, GstBuffer* buffer) {
    ElementChain& self = chain_of(pad);
    Ref owned(buffer);
    const bool is_taken = self.guard([&] {
      if (self.output_.on_buffer) self.output_.on_buffer(std::move(owned));
    });
    return is_taken ? GST_FLOW_OK : GST_FLOW_ERROR;
  };
  const auto on_event = +[](GstPad* pad, GstObject*, GstEvent* event) -> gboolean {
    ElementChain& self = chain_of(pad);
    const Ref owned(event);
    if (GST_EVENT_TYPE(event) != GST_EVENT_CAPS || !self.output_.on_caps) return TRUE;
    GstCaps* caps = nullptr;
    gst_event_parse_caps(event, &caps);
    return self.guard([&] { self.output_.on_caps(caps); });
  };
  const auto on_query = +[](GstPad* pad, GstObject* parent, GstQuery* query) -> gboolean {
    ElementChain& self = chain_of(pad);
    const Output& output = self.output_;
    if (GST_QUERY_TYPE(query) == GST_QUERY_CAPS && output.accepted) {
      GstCaps* filter = nullptr;
      gst_query_parse_caps(query, &filter);
      const Ref result = filter ? Ref(gst_caps_intersect_full(output.accepted.get(), filter,
                                                              GST_CAPS_INTERSECT_FIRST))
                                : output.accepted;
      gst_query_set_caps_result(query, result.get());
      return TRUE;
    }
    bool is_answered = false;
    self.guard([&] { is_answered = output.on_query && output.on_query(query); });
    return is_answered || gst_pad_query_default(pad, parent, query);
  };
  gst_pad_set_chain_function(outlet_.get(), on_buffer);
  gst_pad_set_event_function(outlet_.get(), on_event);
  gst_pad_set_query_function(outlet_.get(), on_query);
  gst_pad_link_full(last.get(), outlet_.get(), GST_PAD_LINK_CHECK_NOTHING);
  gst_pad_set_active(outlet_.get(), TRUE);
}

void ElementChain::push(Ref<GstBuffer> buffer, const Ref<GstCaps>& caps) {
  if (!has_segment_) send(gst_event_new_stream_start("cudaring"));
  if (!caps_ || !gst_caps_is_equal(caps_.get(), caps.get())) {
    caps_ = caps;
    send(gst_event_new_caps(caps.get()));
  }
  if (!std::exchange(has_segment_, true)) {
    GstSegment segment;
    gst_segment_init(&segment, GST_FORMAT_TIME);
    send(gst_event_new_segment(&segment));
  }
  const GstFlowReturn flow = gst_pad_push(input_.get(), buffer.release());
  throw_if_failed();
  if (flow != GST_FLOW_OK)
    fail(ErrorCode::incompatible, "{} stopped: {}", first_name_, gst_flow_get_name(flow));
}

void ElementChain::push_gap(GstClockTime until) {
  if (has_segment_) send(gst_event_new_gap(until, 0));
}

void ElementChain::drain() {
  if (!std::exchange(has_segment_, false)) return;
  send(gst_event_new_eos());
  send(gst_event_new_flush_start());
  send(gst_event_new_flush_stop(FALSE));
  throw_if_failed();
}

void ElementChain::interrupt() {
  send(gst_event_new_flush_start());
}

void ElementChain::send(GstEvent* event) {
  gst_pad_push_event(input_.get(), event);
}

void ElementChain::throw_if_failed() {
  const Lock lock(mutex_);
  if (failure_) std::rethrow_exception(failure_);
}

}  // namespace cudaring::gst
