#pragma once

#include "bindings.hpp"

namespace cudaring::python {

/// A frame, which is released once no Python object, tensor or batch refers to it.
class NativeFrame {
 public:
  explicit NativeFrame(std::shared_ptr<Frame> frame) : frame_(std::move(frame)) {}
  NativeFrame(const NativeFrame&) = delete;
  NativeFrame& operator=(const NativeFrame&) = delete;
  ~NativeFrame();

  /// Calls that change the frame need take_turn() first.
  [[nodiscard]] Frame& frame() const { return *frame_; }

  /// Locks the frame. Call it without the GIL.
  [[nodiscard]] std::unique_lock<Mutex> take_turn();

  uintptr_t read_on(uintptr_t stream, nb::handle stream_owner);
  void finish_writes();
  NativeFrame* clone(const Layout& layout, bool on_gpu, uintptr_t stream, nb::handle stream_owner);

 private:
  template <class Use>
  void use_on(nb::handle stream_owner, Use use);

  os::ForkWitness fork_;
  std::vector<const PyObject*> kept_owners_;  // Guarded by the GIL.
  Mutex mutex_;
  std::shared_ptr<Frame> frame_;
};

}  // namespace cudaring::python
