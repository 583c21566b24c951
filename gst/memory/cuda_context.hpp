// Between GStreamer's CUDA objects and the library's.
#pragma once

#include <gst/cuda/gstcuda.h>

#include <optional>

#include "base/mutex.hpp"
#include "cudaring/common.hpp"
#include "gst/gobject/ref.hpp"

namespace cudaring::gst {

/// Whether this process has a GPU.
bool have_gpu();

/// Converts to the library's Context, whose owner keeps `context` and `stream` alive.
Context context_of(const Ref<GstCudaContext>& context, const Ref<GstCudaStream>& stream = {});

/// Throws ErrorCode::no_gpu unless GStreamer can use that GPU, where -1 is any.
CUDARING_API void load_cuda(int device);

Ref<GstCudaStream> make_stream(const Ref<GstCudaContext>& context);

inline Stream handle_of(GstCudaStream* stream) {
  return stream ? gst_cuda_stream_get_handle(stream) : nullptr;
}

/// The buffer's first memory, if all of it is CUDA memory.
GstCudaMemory* cuda_memory_of(GstBuffer* buffer);

/// The stream in the pool's configuration, if it is a CUDA pool of that context.
Ref<GstCudaStream> stream_of(GstBufferPool* pool, GstCudaContext* context);

/// Sets the pool up for those caps, with GstVideoMeta, and gives the size of its buffers.
guint configure_pool(GstBufferPool* pool, GstCaps* caps, const Ref<GstCudaStream>& stream);

/// Like configure_pool(), with bounds on the number of buffers. Nothing if the pool declines.
std::optional<guint> try_configure_pool(GstBufferPool* pool, GstCaps* caps,
                                        const Ref<GstCudaStream>& stream, guint least, guint most);

/// An element's CUDA context, which it shares with its pipeline. Elements that do not have the
/// same GstCudaContext object copy through the CPU. Thread-safe.
class SharedContext {
 public:
  explicit SharedContext(GstElement* element) : element_(element) {}

  /// Returns the pipeline's context if it is on `device`, where -1 is any. Otherwise creates one.
  Ref<GstCudaContext> ensure(int device);

  /// Takes that context, whichever the pipeline has.
  void adopt(Ref<GstCudaContext> context);

  [[nodiscard]] Ref<GstCudaContext> get() const;
  void clear();

  /// For GstElementClass::set_context.
  void offer(GstContext* context);

  /// Answers the query if it asks for a CUDA context, and says whether it did.
  bool answer(GstQuery* query) const;

 private:
  GstElement* element_;
  mutable Mutex mutex_;  // A leaf lock.
  Ref<GstCudaContext> context_ GUARDED_BY(mutex_);
  Ref<GstCudaContext> offered_ GUARDED_BY(mutex_);
  int wanted_device_ GUARDED_BY(mutex_) = -1;
};

}  // namespace cudaring::gst
