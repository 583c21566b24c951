#include "link/descriptor_sender.hpp"

#include <sys/resource.h>

#include <atomic>
#include <cerrno>

#include "base/fail.hpp"

namespace cudaring::link {
namespace {

/// Enough for a burst of new slots to reach a healthy consumer with no delay.
constexpr size_t most_unread_in_a_burst = 16;

std::atomic<size_t> unread_in_process = 0;

}  // namespace

bool DescriptorSender::may_send(Urgency urgency) {
  // Each consumer may always have one descriptor unread. Since each also keeps two open in this
  // process, those guaranteed descriptors fit in half of the limit. The rest is the allowance.
  if (update_unread()) return true;
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  if (urgency == Urgency::now) return unread_in_process < limit.rlim_cur / 2;
  return unread_ < most_unread_in_a_burst && unread_in_process < limit.rlim_cur / 4;
}

bool DescriptorSender::send(Bytes message, std::span<const int> fds) {
  const bool sent = socket_.send(message, fds);
  lasting_error_ = sent || errno == EAGAIN ? 0 : errno;
  if (sent) count_sent(fds.size());
  return sent;
}

void DescriptorSender::set_unread(size_t descriptors) {
  unread_in_process += descriptors - std::exchange(unread_, descriptors);
}

bool DescriptorSender::update_unread() {
  if (unread_ > 0 && socket_.all_read()) set_unread(0);
  return unread_ == 0;
}

void DescriptorSender::check_last_send() const {
  if (lasting_error_ == EPIPE || lasting_error_ == ECONNRESET) {
    if (!socket_.hung_up()) violation("it stopped reading its socket");
  } else if (lasting_error_ != 0) {
    errno = lasting_error_;
    fail_errno("sending a file descriptor");
  }
}

}  // namespace cudaring::link
