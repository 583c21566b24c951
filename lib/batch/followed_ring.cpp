#include "batch/followed_ring.hpp"

#include <algorithm>
#include <cerrno>

#include "base/enum_names.hpp"
#include "base/fail.hpp"
#include "batch/rows.hpp"
#include "os/address.hpp"

namespace cudaring::batch {
namespace {

using namespace std::chrono_literals;

constexpr int64_t in_ns(Timeout time) {
  return time.count();
}

/// How long after a refusal a ring is tried again, and how long a new one has to connect before it
/// is reported as absent.
constexpr int64_t retry_ns = in_ns(1s);

/// A ring is overdue after three frame periods. Batches stop waiting for it after at least
/// `least_overdue_ns`, and it is reported as stalled after at least `least_stalled_ns`.
constexpr int overdue_periods = 3;
constexpr int64_t least_overdue_ns = in_ns(100ms);
constexpr int64_t least_stalled_ns = in_ns(2s);
/// Keyframes come at irregular intervals, and some cameras send one only every 10 s.
constexpr int64_t least_stalled_between_keyframes_ns = in_ns(20s);

/// No event tells when another process's GPU work ends, so it is polled, at growing intervals.
constexpr int64_t shortest_poll_ns = in_ns(15us);
constexpr int64_t longest_poll_ns = in_ns(50ms);

/// How long a healthy producer may skip every frame, for a consumer with these options.
int64_t longest_skip_ns(const ConsumerOptions& options) {
  const double by_rate_ns = options.max_fps > 0 ? overdue_periods * 1e9 / options.max_fps : 0;
  return std::max(options.keyframes_only ? least_stalled_between_keyframes_ns : 0,
                  static_cast<int64_t>(std::min(by_rate_ns, 1e18)));
}

/// Whether the address is another socket's with a suffix, as `door.people` is.
bool extends_another_socket(std::filesystem::path address) {
  std::error_code absent;
  return address.has_extension() && is_socket(address.replace_extension(), absent);
}

}  // namespace

FollowedRing::FollowedRing(std::string address, bool in_folder, ConsumerOptions options,
                           link::GroupMember member, int64_t now_ns)
    : address_(std::move(address)),
      in_folder_(in_folder),
      is_beside_camera_(in_folder && extends_another_socket(options.address)),
      options_(std::move(options)),
      member_(std::move(member)),
      created_ns_(now_ns) {
  options_.on_event = [&news = news_](const ConsumerEvent& event) {
    if (event.kind == ConsumerEvent::Kind::unfinished) return;  // Never batched.
    const Lock lock(news.mutex);
    news.last_message = event.message;
    news.changed_ns = cudaring::now_ns();
    news.connected = event.kind == ConsumerEvent::Kind::connected;
  };
  open(now_ns);
}

FollowedRing::~FollowedRing() {
  ready_.clear();
  close();
}

void FollowedRing::open(int64_t now_ns) {
  tried_ns_ = now_ns;
  try {
    if (is_dead()) return failure_.reset();
    consumer_.emplace(options_, member_);
  } catch (const Error& error) {
    give_up(error, now_ns);
  }
}

/// Whether this is a folder's socket on which nobody listens. Killed producers leave those behind,
/// so they must not cost a consumer's thread and descriptors each.
bool FollowedRing::is_dead() const {
  return in_folder_ && os::Address(options_.address).connect(os::Socket::open()) == ECONNREFUSED;
}

void FollowedRing::close() {
  may_have_more_ = false;
  pending_.release();
  if (consumer_) consumer_->close();
  consumer_.reset();
}

void FollowedRing::give_up(const Error& error, int64_t now_ns) {
  close();
  failure_ = error;
  tried_ns_ = now_ns;
  failed_socket_ = os::FileId::of(options_.address);
}

bool FollowedRing::is_of_other_kind() const {
  return in_folder_ && failure_ && failure_->cause() == ErrorCause::other_kind;
}

bool FollowedRing::is_passed_over() const {
  const bool has_answered = failure_ || news_.changed_ns != 0 || producers_ > 0;
  return is_of_other_kind() || (is_beside_camera_ && !has_answered);
}

void FollowedRing::notice(std::span<const uint32_t> readable) {
  if (!consumer_) return;
  is_signalled_ |= consumer_->end.take_signal();
  may_have_more_ |= is_signalled_ || std::ranges::binary_search(readable, member_.tag);
}

bool FollowedRing::poll(const Judge& judge, int64_t now_ns) {
  try {
    if (pending_) settle(judge, now_ns);
    take_next(judge, now_ns);
    // That may have been an old producer's last frame, with a new producer's waiting behind it.
    if (std::exchange(is_signalled_, false) && !is_lossless()) take_next(judge, now_ns);
    return true;
  } catch (const Error& error) {
    give_up(error, now_ns);
    return false;
  }
}

void FollowedRing::take_next(const Judge& judge, int64_t now_ns) {
  if (!may_have_more_ || pending_ || !has_room()) return;
  const Status status = consumer_->next(pending_, Deadline(0s));
  may_have_more_ = status == Status::ok;
  pending_since_ns_ = now_ns;
  if (pending_) settle(judge, now_ns);
  if (status == Status::ended && is_lossless()) {
    check_none_torn();
    close();
  }
}

/// Call it once the ring has gone on after a frame. If its producer is lost instead, that error
/// says more.
void FollowedRing::check_none_torn() const {
  if (torn_sequence_ == 0) return;
  fail(ErrorCode::producer_lost, "The producer at {} has lost the source of its frame {}", address_,
       torn_sequence_);
}

/// Accepts the pending frame if it is finished, and drops it if it is torn.
void FollowedRing::settle(const Judge& judge, int64_t now_ns) {
  const Progress progress = pending_.progress();
  if (progress == Progress::finished) accept(judge, now_ns);
  if (progress == Progress::unfinished) {
    torn_sequence_ = pending_.sequence();
    pending_.release();
    ++dropped_;
  }
}

/// Makes the pending frame, which is finished, the ready one.
void FollowedRing::accept(const Judge& judge, int64_t now_ns) {
  const auto& format = Frame::Impl::of(pending_).entry.format;
  if (format != format_ && pending_.tensor()) {
    throw Error(
        ErrorCode::incompatible,
        "No pictures at " + address_ +
            ": It shares tensors, and not pictures. Read it with a Consumer in Python, C++ or C",
        ErrorCause::other_kind);
  }
  auto frame = std::make_shared<Frame>(std::move(pending_));
  dropped_ += frame->dropped_before();
  if (is_lossless()) check_none_torn();
  note_frame(*frame, now_ns);
  if (format != format_) {
    format_ = format;
    is_format_usable_ = false;
  }

  failure_.reset();
  rejection_ = judge(*frame, is_format_usable_);
  is_format_usable_ = rejection_.empty();
  if (!rejection_.empty()) {
    ++dropped_;
    if (is_lossless()) fail(ErrorCode::incompatible, "The ring at {} {}", address_, rejection_);
  } else if (has_frame() && !is_lossless()) {
    ++dropped_;
    ready_.front() = std::move(frame);
  } else {
    waiting_since_ns_ = published_ns_;
    ready_.push_back(std::move(frame));
  }
}

/// Notes the frame's number and time, and updates the estimate of the frame period.
void FollowedRing::note_frame(const Frame& frame, int64_t now_ns) {
  const int64_t published_ns = std::clamp<int64_t>(frame.publish_time_ns(), 0, now_ns);
  if (frame.stream_id() != stream_id_) {
    stream_id_ = frame.stream_id();
    ++producers_;
    period_ns_ = 0;
    // A producer's first frame can arrive before its `connected` event.
    const Lock lock(news_.mutex);
    if (!news_.connected && consumer_->end.stats().connected) news_.connected = true;
  } else if (frame.sequence() > sequence_) {
    const bool skips_frames = options_.keyframes_only || options_.max_fps > 0;
    const uint64_t periods = skips_frames ? 1 : frame.sequence() - sequence_;
    const auto period_ns = std::max<int64_t>(published_ns - published_ns_, 0) /
                           static_cast<int64_t>(std::min<uint64_t>(periods, INT32_MAX));
    // An average, which one stall or one burst does not throw off.
    period_ns_ =
        period_ns_ == 0 ? period_ns : ((3 * period_ns_) + std::min(period_ns, 4 * period_ns_)) / 4;
  }
  sequence_ = frame.sequence();
  published_ns_ = published_ns;
}

int64_t FollowedRing::next_poll_ns(int64_t now_ns) const {
  if (!pending_) return may_have_more_ && has_room() ? now_ns : INT64_MAX;
  return now_ns + std::clamp((now_ns - pending_since_ns_) / 4, shortest_poll_ns, longest_poll_ns);
}

bool FollowedRing::is_expected(int64_t now_ns) const {
  if (!news_.connected || !rejection_.empty() || state_ == RingState::held) return false;
  const int64_t silence_ns = now_ns - std::max(published_ns_, news_.changed_ns.load());
  // Until the frame period is known, wait as long as it takes to report a stall.
  return silence_ns < (period_ns_ == 0 ? least_stalled_ns
                                       : std::max(overdue_periods * period_ns_, least_overdue_ns));
}

const preprocess::Row& FollowedRing::row_of(const Frame& frame, const TensorOptions& options) {
  if (const auto& format = Frame::Impl::of(frame).entry.format; format != row_format_) {
    row_ = row_for(frame, options);
    row_format_ = format;
  }
  return row_;
}

void FollowedRing::deliver(size_t count) {
  delivered_ += count;
  ready_.erase(ready_.begin(), ready_.begin() + static_cast<ptrdiff_t>(count));
}

bool FollowedRing::is_at_max_held() const {
  return !pending_ && consumer_->referenced() >= options_.max_held;
}

bool FollowedRing::can_add_frame(bool kernel_has_frames) const {
  return consumer_ && has_room() && (kernel_has_frames || !is_at_max_held());
}

void FollowedRing::throw_failure() {
  if (failure_ && !has_frame() && !std::exchange(has_thrown_, true)) throw Error(*failure_);
}

std::pair<RingState, std::string> FollowedRing::diagnose(int64_t now_ns,
                                                         bool kernel_has_frames) const {
  const std::string name = printable(address_);
  if (failure_) return {RingState::unusable, failure_->what()};
  if (is_lossless() && !consumer_)
    return {RingState::ended, fmt::format("The ring at {} has ended", name)};
  // A lossless ring's frames outlast its producer.
  if (is_lossless() ? news_.changed_ns == 0 && producers_ == 0 : !news_.connected) {
    const Lock lock(news_.mutex);
    return {RingState::absent, news_.last_message.empty()
                                   ? fmt::format("No producer at {} has answered", name)
                                   : news_.last_message};
  }
  if (!rejection_.empty())
    return {RingState::unusable, fmt::format("The ring at {} {}", name, rejection_)};
  if (!has_frame() && is_at_max_held()) {
    if (kernel_has_frames) return {RingState::live, ""};
    const std::string count = is_lossless()
                                  ? fmt::to_string(options_.max_held)
                                  : fmt::format("max_held is {}, and that many", options_.max_held);
    return {RingState::held, fmt::format("{} frames from {} are still referenced. Release their "
                                         "batches, or raise max_held",
                                         count, name)};
  }
  // A lossless ring is silent whenever it waits for this Batcher.
  if (is_lossless() && (may_have_more_ || now_ns - pending_since_ns_ < least_stalled_ns))
    return {RingState::live, ""};
  const int64_t silence_ns = now_ns - std::max(published_ns_, news_.changed_ns.load());
  if (silence_ns > std::max(overdue_periods * period_ns_, least_stalled_ns)) {
    const std::string source = consumer_->end.stats().source_state;
    if (!source.empty() && source != name_of(SourceState::live)) {
      return {RingState::absent,
              fmt::format("The camera at {0} is {1}. `cudaring ls {0}` says more", name, source)};
    }
    if (silence_ns > longest_skip_ns(options_)) {
      return {RingState::stalled,
              fmt::format("The producer at {} has stalled, and sends no frames", name)};
    }
  }
  return {RingState::live, ""};
}

/// Reconnects if that is due.
void FollowedRing::retry(int64_t now_ns) {
  // A new socket may reuse the old one's inode, so a ring of packets or tensors is still retried
  // occasionally.
  if (is_of_other_kind() && !consumer_ && now_ns - tried_ns_ < 10 * retry_ns &&
      failed_socket_ == os::FileId::of(options_.address)) {
    return;
  }
  const bool tried_long_ago = now_ns - tried_ns_ >= retry_ns;
  if (consumer_ && tried_long_ago) {
    failure_.reset();  // A refusal would have arrived by now.
    // open() makes a new consumer once somebody listens again.
    if (in_folder_ && !news_.connected && !pending_ && now_ns - news_.changed_ns >= retry_ns)
      close();
  } else if (!consumer_ && (tried_long_ago || !failure_)) {
    open(now_ns);
  }
}

std::optional<BatcherEvent> FollowedRing::review(int64_t now_ns, bool kernel_has_frames) {
  if (!is_lossless()) retry(now_ns);
  if (is_passed_over()) return std::nullopt;
  if (!news_.connected) rejection_.clear();
  std::tie(state_, problem_) = diagnose(now_ns, kernel_has_frames);

  // When lossless, a failure is thrown instead, as is a producer that never comes.
  if (is_lossless() && (failure_ || (state_ == RingState::absent && producers_ == 0)))
    return std::nullopt;
  if (!reported_ && state_ == RingState::absent && now_ns - created_ns_ < retry_ns)
    return std::nullopt;
  // A refusal's text may vary, so report only a new state or a new reason for rejecting frames.
  const std::pair now(state_, rejection_);
  if (std::exchange(reported_, now) == now) return std::nullopt;
  return BatcherEvent{
      address_, state_,
      problem_.empty() ? fmt::format("The ring at {} is live", printable(address_)) : problem_};
}

RingStats FollowedRing::stats(int64_t now_ns) const {
  const Layout layout = format_ ? format_->layout : Layout();
  return {.address = address_,
          .state = state_,
          .problem = problem_,
          .delivered = delivered_,
          .dropped = dropped_,
          .reconnects = producers_ > 0 ? producers_ - 1 : 0,
          .format = layout.format,
          .width = layout.width,
          .height = layout.height,
          .last_frame_age_ns = published_ns_ == no_time ? no_time : now_ns - published_ns_};
}

}  // namespace cudaring::batch
