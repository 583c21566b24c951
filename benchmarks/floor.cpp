// The least that it takes to hand a frame over: one futex, one timeline word, and a fixed round of
// slots. It has no GStreamer, and survives no failure.
//
//   floor cuda|host
#include <linux/futex.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <cstring>
#include <thread>

#include "base/fail.hpp"
#include "frames/memory/block.hpp"
#include "frames/sync/timeline.hpp"
#include "worker.hpp"

namespace cudaring::bench {
namespace {

struct Page {
  std::atomic<uint32_t> written;  // By the producer's stream. TimelineWord takes it to be first.
  alignas(64) std::atomic<uint32_t> published;
};

void futex(std::atomic<uint32_t>& word, int operation, uint32_t value) {
  syscall(SYS_futex, &word, operation, value, nullptr, nullptr, 0);
}

os::Fd open_socket(const std::string& path, decltype(&::connect) bind_or_connect) {
  os::Fd fd = os::Fd::checked(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0), "socket");
  sockaddr_un address{.sun_family = AF_UNIX};
  path.copy(address.sun_path, sizeof address.sun_path - 1);
  if (bind_or_connect(fd.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) != 0) {
    fail_errno(path);
  }
  return fd;
}

/// A message of one byte and one descriptor.
struct Envelope {
  char byte = 0;
  iovec data{&byte, 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr message{.msg_iov = &data,
                 .msg_iovlen = 1,
                 .msg_control = control.data(),
                 .msg_controllen = control.size()};
};

void send_fd(const os::Fd& socket, int fd) {
  Envelope envelope;
  cmsghdr* const header = CMSG_FIRSTHDR(&envelope.message);
  *header = {.cmsg_len = CMSG_LEN(sizeof fd), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
  std::memcpy(CMSG_DATA(header), &fd, sizeof fd);
  if (sendmsg(socket.get(), &envelope.message, 0) != 1) fail_errno("sendmsg");
}

os::Fd receive_fd(const os::Fd& socket) {
  Envelope envelope;
  if (recvmsg(socket.get(), &envelope.message, MSG_CMSG_CLOEXEC) != 1) fail_errno("recvmsg");
  const cmsghdr* const header = CMSG_FIRSTHDR(&envelope.message);
  if (!header) die("a message came without its descriptor");
  int fd = -1;
  std::memcpy(&fd, CMSG_DATA(header), sizeof fd);
  return os::Fd(fd);
}

/// What both ends have. There is a slot for each frame of the sender's window.
struct Ring {
  Ring(const Context& given, const Fields& fields)
      : context(given),
        layout(make_layout("NV12", fields.number("width"), fields.number("height"),
                           given.handle ? Memory::cuda : Memory::host)),
        allocator(given.handle ? memory::cuda_allocator(given) : memory::host_allocator()),
        stream(given.handle ? cuda::make_stream(given) : nullptr),
        slots(fields.number("window")) {}

  void map_page(const os::Fd& fd) {
    mapping = std::make_shared<os::Mapping>(fd, os::page_size(), os::Access::read_write);
    if (context.handle) timeline.emplace(context, mapping);
  }

  [[nodiscard]] Page& page() const { return *reinterpret_cast<Page*>(mapping->data()); }

  [[nodiscard]] View view(uint32_t number) const {
    return {slots[number % slots.size()]->data(), layout, stream.get()};
  }

  Context context;
  Layout layout;
  std::unique_ptr<memory::Allocator> allocator;
  cuda::OwnedStream stream;
  std::vector<std::unique_ptr<memory::Block>> slots;
  std::shared_ptr<const os::Mapping> mapping;
  std::optional<sync::TimelineWord> timeline;
};

class FloorSender final : public Sender {
 public:
  FloorSender(const Context& context, const Fields& fields)
      : Sender(context, fields),
        ring_(context, fields),
        page_("floor", os::page_size(), os::Access::read_write),
        listener_(open_socket(fields.text("address"), ::bind)),
        consumers_(fields.number("consumers")) {
    if (listen(listener_.get(), SOMAXCONN) != 0) fail_errno("listen");
    ring_.map_page(page_.fd);
    for (auto& slot : ring_.slots) slot = ring_.allocator->allocate(ring_.layout.size);
  }

 private:
  void admit_consumers() override {
    std::vector<os::Fd> peers(consumers_);
    for (os::Fd& peer : peers) {
      peer = os::Fd::checked(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC), "accept");
      send_fd(peer, page_.fd.get());
      for (const auto& slot : ring_.slots) send_fd(peer, slot->fd());
    }
    // Each one hangs up when it has imported the slots.
    for (char byte = 0; const os::Fd& peer : peers) recv(peer.get(), &byte, 1, 0);
  }

  View acquire(uint32_t number) override { return ring_.view(number); }

  void publish(uint32_t number) override {
    if (ring_.timeline) {
      const cuda::Scope scope(ring_.context);
      CUstreamBatchMemOpParams write{};
      write.writeValue.operation = CU_STREAM_MEM_OP_WRITE_VALUE_32;
      write.writeValue.address = ring_.timeline->address();
      write.writeValue.value = number;
      CUDA_CALL(cuStreamBatchMemOp, ring_.stream.get(), 1U, &write, 0U);
    }
    ring_.page().published = number;
    futex(ring_.page().published, FUTEX_WAKE, INT_MAX);
  }

  Ring ring_;
  os::SharedMemory page_;
  os::Fd listener_;
  size_t consumers_;
};

class FloorReceiver final : public Receiver {
 public:
  FloorReceiver(const Context& context, const Fields& fields)
      : Receiver(context, fields), ring_(context, fields), spin_(fields.text("line") == "spin") {
    const os::Fd socket = open_socket(fields.text("address"), ::connect);
    ring_.map_page(receive_fd(socket));
    const size_t size = ring_.allocator->block_size(ring_.layout.size);
    for (auto& slot : ring_.slots) slot = ring_.allocator->import(receive_fd(socket), size);
    thread_ = std::thread([this] {
      try {
        follow();
      } catch (const std::exception& error) {
        die(error.what());
      }
    });
  }

 private:
  void stop() override {
    stopping_ = true;
    // The word has to stay as it is for the other consumers, so a wake-up can be missed.
    while (!stopped_) {
      futex(ring_.page().published, FUTEX_WAKE, INT_MAX);
      std::this_thread::yield();
    }
    thread_.join();
  }

  void follow() {
    std::optional<cuda::Scope> scope;
    if (ring_.timeline) scope.emplace(ring_.context);
    Page& page = ring_.page();
    for (uint32_t last = 0; !stopping_;) {
      if (page.published == last) {
        if (!spin_) futex(page.published, FUTEX_WAIT, last);
        continue;
      }
      ++last;
      if (ring_.timeline && page.written < last) {
        CUDA_CALL(cuStreamWaitValue32, ring_.stream.get(), ring_.timeline->address(), last,
                  CU_STREAM_WAIT_VALUE_GEQ);
      }
      read(ring_.view(last), stamp_ns());
      note_released();
    }
    stopped_ = true;
  }

  Ring ring_;
  bool spin_;
  std::atomic<bool> stopping_ = false;
  std::atomic<bool> stopped_ = false;
  std::thread thread_;
};

Program start(std::string_view memory) {
  return {memory == "cuda" ? cuda::primary_context(0) : Context{}, "",
          std::make_unique<FloorSender, const Context&, const Fields&>,
          std::make_unique<FloorReceiver, const Context&, const Fields&>};
}

}  // namespace
}  // namespace cudaring::bench

int main(int argc, char** argv) {
  if (argc != 2) cudaring::bench::die("Usage: floor cuda|host");
  cudaring::bench::serve([&] { return cudaring::bench::start(argv[1]); });
}
