#include "os/socket.hpp"

#include <linux/sockios.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <cstring>

#include "base/fail.hpp"

namespace cudaring::os {
namespace {

constexpr size_t most_fds = 8;

struct alignas(cmsghdr) Control {
  std::array<std::byte, CMSG_SPACE(most_fds * sizeof(int))> bytes{};
};

std::vector<Fd> take_fds(msghdr& header) {
  std::vector<Fd> fds;
  for (cmsghdr* part = CMSG_FIRSTHDR(&header); part; part = CMSG_NXTHDR(&header, part)) {
    if (part->cmsg_level != SOL_SOCKET || part->cmsg_type != SCM_RIGHTS) continue;
    for (size_t at = 0; CMSG_LEN(at + sizeof(int)) <= part->cmsg_len; at += sizeof(int)) {
      int fd = -1;
      std::memcpy(&fd, CMSG_DATA(part) + at, sizeof fd);
      fds.emplace_back(fd);
    }
  }
  return fds;
}

}  // namespace

Socket::Socket(Fd fd) : fd_(std::move(fd)) {
  fd_.close_in_forked_children();
}

Socket Socket::open() {
  return Socket(
      Fd::checked(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0), "socket"));
}

bool Socket::send(Bytes bytes, std::span<const int> fds) const {
  iovec data{const_cast<std::byte*>(bytes.data()), bytes.size()};
  msghdr header{.msg_iov = &data, .msg_iovlen = 1};
  Control control;
  if (!fds.empty()) {
    header.msg_control = &control;
    header.msg_controllen = CMSG_SPACE(fds.size_bytes());
    auto* const part = reinterpret_cast<cmsghdr*>(&control);
    part->cmsg_level = SOL_SOCKET;
    part->cmsg_type = SCM_RIGHTS;
    part->cmsg_len = CMSG_LEN(fds.size_bytes());
    std::memcpy(CMSG_DATA(part), fds.data(), fds.size_bytes());
  }
  return sendmsg(fd(), &header, MSG_DONTWAIT | MSG_NOSIGNAL) >= 0;
}

std::optional<Datagram> Socket::receive(size_t max_bytes, size_t max_fds) const {
  Datagram datagram{.bytes = std::vector<std::byte>(max_bytes)};
  iovec data{datagram.bytes.data(), max_bytes};
  Control control;
  msghdr header{
      .msg_iov = &data, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof control};
  const auto read = [&] { return recvmsg(fd(), &header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC); };
  ssize_t size = read();
  // If the peer closed with datagrams unread, one ECONNRESET precedes the data that it had sent.
  if (size < 0 && errno == ECONNRESET) size = read();
  if (size < 0) {
    if (errno == EAGAIN || errno == ECONNRESET) return std::nullopt;
    fail_errno("recvmsg");
  }

  datagram.fds = take_fds(header);
  if (datagram.fds.size() > max_fds) violation("it sent stray file descriptors");
  if ((header.msg_flags & MSG_CTRUNC) != 0) {
    errno = EMFILE;  // There was room for more than `max_fds`, so the kernel could not add them.
    fail_errno("receiving a file descriptor");
  }
  if ((header.msg_flags & MSG_TRUNC) != 0) violation("it sent an oversized message");
  if (size == 0) {
    if (hung_up()) return std::nullopt;
    violation("it sent an empty message");
  }
  datagram.bytes.resize(static_cast<size_t>(size));
  return datagram;
}

bool Socket::hung_up() const {
  pollfd state{.fd = fd()};
  return poll(&state, 1, 0) > 0 && (state.revents & POLLHUP) != 0;
}

bool Socket::all_read() const {
  int bytes = 0;
  return ioctl(fd(), SIOCOUTQ, &bytes) == 0 && bytes == 0;
}

void Socket::deepen_send_queue() const {
  const int bytes = 2 << 20;  // The kernel doubles this, and charges some 800 bytes a datagram.
  if (setsockopt(fd(), SOL_SOCKET, SO_SNDBUF, &bytes, sizeof bytes) != 0) fail_errno("setsockopt");
}

Doorbell::Doorbell(Fd fd) : fd_(std::move(fd)) {
  int type = 0;
  socklen_t size = sizeof type;
  if (getsockopt(fd_.get(), SOL_SOCKET, SO_TYPE, &type, &size) != 0 || type != SOCK_STREAM) {
    violation("its doorbell is not a stream socket");
  }
}

std::pair<Doorbell, Fd> Doorbell::make() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    fail_errno("socketpair");
  }
  Fd theirs(ends[1]);
  return {Doorbell(Fd(ends[0])), std::move(theirs)};
}

void Doorbell::ring() const noexcept {
  // If this fails, the peer is gone, or already has unread bytes that will wake it.
  (void)send(fd(), "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}

std::optional<size_t> Doorbell::answer() const noexcept {
  std::array<char, 64> rings{};
  const ssize_t count = recv(fd(), rings.data(), rings.size(), MSG_DONTWAIT);
  if (count > 0) return static_cast<size_t>(count);
  if (count < 0 && errno == EAGAIN) return 0;
  return std::nullopt;
}

}  // namespace cudaring::os
