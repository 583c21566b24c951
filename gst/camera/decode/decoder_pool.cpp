#include "gst/camera/decode/decoder_pool.hpp"

#include "base/scope_exit.hpp"

namespace cudaring::camera {
namespace {

/// Longer than most cameras' keyframe interval.
constexpr std::chrono::seconds longest_idle{5};

constexpr unsigned most_keyframes_at_once = 8;

}  // namespace

struct DecoderPool::Member {
  Member(const MediaPacket& keyframe, const FrameRing& first_ring, int its_device, Urgency urgency)
      : context(first_ring.context()),
        device(its_device),
        decoding(keyframe, device, urgency,
                 {.accepted = first_ring.accepted_caps(),
                  .on_caps = [this](GstCaps* given) { caps = Ref<GstCaps>::share(given); },
                  .on_buffer = [this](const Ref<GstBuffer>& frame) { give(frame.get()); },
                  .on_query = [this](GstQuery* query) { return answer(query); }}) {}

  /// Runs `step` of the decoder, which the pool interrupts if it gets stuck.
  void run(const auto& step) {
    stuck = Deadline(Decoding::longest_packet);
    const ScopeExit done([this] { stuck = Deadline(); });
    step();
  }

  void give(GstBuffer* frame) {
    if (!on_frame) return;
    stuck = Deadline();  // A consumer may take its time.
    ring->set_caps(caps.get());
    on_frame(frame);
    stuck = Deadline(Decoding::longest_packet);
  }

  bool answer(GstQuery* query) const {
    if (GST_QUERY_TYPE(query) != GST_QUERY_ALLOCATION)
      return GST_QUERY_TYPE(query) == GST_QUERY_CONTEXT &&
             gst_cuda_handle_context_query(messenger.get(), query, context.get());
    gst_query_add_allocation_meta(query, GST_VIDEO_META_API_TYPE, nullptr);
    return true;
  }

  const Ref<GstCudaContext> context;
  const int device;
  const Ref<GstElement> messenger = gst::make_element("pipeline");
  std::atomic<Deadline> stuck{Deadline()};
  std::optional<Deadline> expiry;  ///< Empty while it is lent. The pool's mutex guards it.

  // For the borrower.
  Ref<GstCaps> caps;
  FrameRing* ring = nullptr;
  OnFrame on_frame;

  Decoding decoding;  // Last, since its callbacks use the other members.
};

DecoderPool::Loan::Loan(DecoderPool& pool, const MediaPacket& keyframe, FrameRing& ring, int device,
                        Urgency urgency, OnFrame on_frame)
    : pool_(pool), member_(pool.take(keyframe, ring, device, urgency)) {
  member_->ring = &ring;
  member_->on_frame = std::move(on_frame);
}

DecoderPool::Loan::~Loan() {
  pool_.give_back(member_, is_drained_);
}

bool DecoderPool::Loan::takes(const MediaPacket& packet) const {
  return member_->decoding.takes(packet);
}

void DecoderPool::Loan::decode(const MediaPacket& packet) {
  is_drained_ = false;
  member_->run([&] { member_->decoding.decode(packet); });
}

void DecoderPool::Loan::drain() {
  member_->run([&] { member_->decoding.drain(); });
  is_drained_ = true;
}

std::shared_ptr<DecoderPool> DecoderPool::get() {
  static Mutex mutex;
  static std::weak_ptr<DecoderPool> current;
  const Lock lock(mutex);
  std::shared_ptr<DecoderPool> pool = current.lock();
  if (!pool) current = pool = std::make_shared<DecoderPool>();
  return pool;
}

DecoderPool::~DecoderPool() {
  Lock lock(mutex_);
  is_closing_ = true;
  changed_.notify_all();
  lock.unlock();
  thread_.join();
}

Ref<GstBuffer> DecoderPool::decode_alone(const MediaPacket& keyframe, FrameRing& ring, int device) {
  Lock lock(mutex_);
  while (keyframes_running_ >= most_keyframes_at_once) keyframe_done_.wait(mutex_);
  ++keyframes_running_;
  lock.unlock();
  const ScopeExit done([this] {
    const Lock again(mutex_);
    --keyframes_running_;
    keyframe_done_.notify_one();
  });
  Ref<GstBuffer> picture;
  Loan loan(*this, keyframe, ring, device, Urgency::each_frame,
            [&](GstBuffer* frame) { picture = Ref<GstBuffer>::share(frame); });
  loan.decode(keyframe);
  loan.drain();
  if (!picture) fail(ErrorCode::incompatible, "A keyframe gives no picture by itself");
  return picture;
}

std::shared_ptr<DecoderPool::Member> DecoderPool::take(const MediaPacket& keyframe,
                                                       const FrameRing& ring, int device,
                                                       Urgency urgency) {
  Lock lock(mutex_);
  for (const auto& member : members_) {
    if (member->expiry && member->context.get() == ring.context().get() &&
        member->device == device && member->decoding.urgency() == urgency &&
        member->decoding.takes(keyframe)) {
      member->expiry.reset();
      return member;
    }
  }
  lock.unlock();
  auto member = std::make_shared<Member>(keyframe, ring, device, urgency);
  lock.lock();
  changed_.notify_all();
  return members_.emplace_back(std::move(member));
}

void DecoderPool::give_back(const std::shared_ptr<Member>& member, bool is_usable) {
  member->on_frame = nullptr;
  const Lock lock(mutex_);
  if (is_usable) {
    member->expiry = Deadline(longest_idle);
  } else {
    members_.remove(member);
  }
}

/// Frees idle decoders, and interrupts stuck ones.
void DecoderPool::tend() {
  pthread_setname_np(pthread_self(), "cudaring-pool");
  Lock lock(mutex_);
  while (!is_closing_) {
    changed_.wait(mutex_, members_.empty() ? Deadline() : Deadline(std::chrono::seconds(1)));
    std::list<std::shared_ptr<Member>> idle;
    for (auto next = members_.begin(); next != members_.end();) {
      const auto member = next++;
      if ((*member)->stuck.load().passed()) (*member)->decoding.interrupt();
      if ((*member)->expiry.value_or(Deadline()).passed())
        idle.splice(idle.end(), members_, member);
    }
    lock.unlock();
    idle.clear();
    lock.lock();
  }
}

}  // namespace cudaring::camera
