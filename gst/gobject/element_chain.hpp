#pragma once

#include <exception>
#include <functional>

#include "base/mutex.hpp"
#include "gst/gobject/factories.hpp"

namespace cudaring::gst {

/// Runs a few elements as a function: a buffer that is pushed in comes out on the same thread. They
/// have their own pipeline, so their errors affect nothing else. They see upstream as live.
class CUDARING_API ElementChain {
 public:
  /// What the last element's "src" pad is linked to, if it has one. Each member is optional.
  struct Output {
    Ref<GstCaps> accepted;
    std::function<void(GstCaps*)> on_caps;
    std::function<void(Ref<GstBuffer>)> on_buffer;
    std::function<bool(GstQuery*)> on_query;  ///< For allocation and context queries.
  };

  /// @throws Error If the elements cannot be linked, or do not start.
  ElementChain(const Elements& elements, Output output);
  ElementChain(const ElementChain&) = delete;
  ElementChain& operator=(const ElementChain&) = delete;
  ~ElementChain();

  // These throw an element's error, or what Output has thrown. For one thread at a time.

  void push(Ref<GstBuffer> buffer, const Ref<GstCaps>& caps);

  /// Sends a GAP event at `until`. Does nothing before the first buffer.
  void push_gap(GstClockTime until);

  /// Drains the elements with EOS, then flushes them so that they accept new data.
  void drain();

  /// Unblocks a thread that waits inside an element. The chain is unusable afterwards. Thread-safe.
  void interrupt();

 private:
  void link_output(const Ref<GstPad>& last);
  template <class Action>
  bool guard(Action action) noexcept;
  void send(GstEvent* event);
  void throw_if_failed();

  const Output output_;
  const Ref<GstElement> pipeline_ = make_element("pipeline");
  const Ref<GstPad> input_;
  const Ref<GstPad> outlet_;
  const std::string first_name_;
  Ref<GstCaps> caps_;
  bool has_segment_ = false;

  Mutex mutex_;
  std::exception_ptr failure_ GUARDED_BY(mutex_);  // The first one.
};

}  // namespace cudaring::gst
