#include "batch/ring_set.hpp"

#include <fnmatch.h>

#include <algorithm>
#include <random>
#include <set>

#include "base/fail.hpp"
#include "base/survey.hpp"
#include "os/address.hpp"

namespace cudaring::batch {
namespace {

namespace fs = std::filesystem;

/// How long a folder may have no ring before that is reported.
constexpr Timeout empty_folder_grace = std::chrono::seconds(1);

/// How much a lossless ring's queue may be lengthened. A producer sends up to 16 new slots unread,
/// so every queued frame can still be taken if it then fails.
constexpr uint32_t most_extra_queued = 12;

ConsumerOptions options_for_each_ring(const BatcherOptions& options) {
  // One frame for the last batch, one that is ready, and one that replaces the ready frame.
  if (options.max_held < 3) {
    fail(ErrorCode::invalid_argument, "max_held is {}, and a Batcher needs at least 3",
         options.max_held);
  }
  ConsumerOptions each{.name = options.name,
                       .delivery = Delivery::latest,
                       .max_held = options.max_held,
                       .connection_timeout = forever,
                       .reconnect = Reconnect::always,
                       .keyframes_only = options.keyframes_only};
  frames::check_options(each);
  if (options.delivery == Delivery::lossless) {
    // The application has one batch while the next is filled. With the queue, each producer can
    // prepare its share of that next one while the model runs.
    const auto rings = static_cast<uint32_t>(std::max<size_t>(options.addresses.size(), 1));
    each.delivery = Delivery::lossless;
    each.max_held += 2 * std::min(options.max_batch, most_rows_of_one_ring);
    each.buffer_size += std::min(options.max_batch / rings, most_extra_queued);
    each.connection_timeout = options.connection_timeout;
    each.reconnect = Reconnect::never;
    each.max_fps = options.max_fps;
    frames::check_options(each);
  }
  return each;
}

bool is_pattern(const fs::path& name) {
  return name.native().find_first_of("*?[") != std::string::npos;
}

void check_folder(const fs::path& folder) {
  std::error_code absent;
  if (fs::is_regular_file(folder, absent)) {
    fail(ErrorCode::address, "{} is a file. Give a folder of rings, or a list of addresses",
         folder.native());
  }
  const fs::path parent = folder.parent_path();
  if (parent.native().find('*') != std::string::npos && !fs::exists(parent, absent)) {
    fail(ErrorCode::address, "Only the last part of {} may be a pattern", folder.native());
  }
}

/// The mark is the same in every process and container that sees this folder.
uint32_t mark_of(const os::FileId& folder) {
  const std::string name = fmt::format("{}:{}", folder.device, folder.inode);
  return static_cast<uint32_t>(std::hash<std::string>()(name)) | 1;
}

}  // namespace

RingSet::RingSet(const BatcherOptions& options, std::shared_ptr<const link::WaitGroup> group,
                 int64_t now_ns)
    : folder_(options.folder),
      consumer_options_(options_for_each_ring(options)),
      group_(std::move(group)),
      mark_(std::random_device()() | 1),
      created_ns_(now_ns) {
  if (options.addresses.empty() == folder_.empty()) {
    fail(ErrorCode::invalid_argument, "A Batcher needs either a list of addresses or a folder");
  }
  if (options.delivery == Delivery::lossless && !folder_.empty()) {
    fail(ErrorCode::invalid_argument,
         "A lossless Batcher needs a list of addresses, since a folder never ends. Give [\"{}\"] "
         "if that is one ring",
         folder_);
  }
  check_folder(folder_);
  check_limit("the number of addresses", options.addresses.size(), limits::batch_rows, "rings");
  std::set<fs::path> seen;
  for (const std::string& address : options.addresses) {
    if (!seen.insert(os::Address(address).path().lexically_normal()).second) {
      fail(ErrorCode::invalid_argument, "The address {} is given twice", address);
    }
  }
  for (const std::string& address : options.addresses) rings_.push_back(follow(address, now_ns));
}

std::unique_ptr<FollowedRing> RingSet::follow(const std::string& address, int64_t now_ns) {
  ConsumerOptions options = consumer_options_;
  // A ring may be tried again after the application has changed its working folder.
  const std::string absolute = start_folder_ / address;
  options.address = absolute.size() <= limits::address_bytes ? absolute : address;
  const bool in_folder = !folder_.empty() && address != folder_;
  return std::make_unique<FollowedRing>(address, in_folder, std::move(options),
                                        link::GroupMember{group_, ++last_tag_}, now_ns);
}

// A frame has the marks of the first Batcher of its chain, in the high half, and of the last.

void RingSet::mark_as_batched(Frame& frame) const {
  uint64_t& marks = Frame::Impl::of(frame).entry.info.batched_by;
  const uint64_t first = marks != 0 ? marks >> 32 : mark_;
  marks = (first << 32) | mark_;
}

bool RingSet::is_own_output(const Frame& frame) const {
  const uint64_t marks = frame.batched_by();
  return marks >> 32 == mark_ || static_cast<uint32_t>(marks) == mark_;
}

/// The folder, and the pattern for its rings' names. A name that exists is never a pattern.
std::pair<fs::path, std::string> RingSet::split_folder() const {
  const fs::path path = folder_;
  std::error_code absent;
  if (!is_pattern(path.filename()) || fs::exists(start_folder_ / path, absent)) return {path, "*"};
  return {path.parent_path(), path.filename()};
}

/// The addresses of the folder's sockets that match the pattern, sorted.
std::vector<std::string> RingSet::list_sockets(const fs::path& folder, const std::string& pattern,
                                               std::error_code& error) const {
  std::error_code vanished;
  if (folder == folder_ && fs::is_socket(start_folder_ / folder, vanished)) return {folder_};
  std::vector<std::string> addresses;
  for (const std::string& name : sockets_in(start_folder_ / folder, error)) {
    if (fnmatch(pattern.c_str(), name.c_str(), 0) == 0) addresses.push_back(folder / name);
  }
  return addresses;
}

void RingSet::rescan(int64_t now_ns, std::vector<BatcherEvent>& events) {
  if (folder_.empty()) return;
  std::error_code error;
  const auto [folder, pattern] = split_folder();
  const std::vector<std::string> addresses = list_sockets(folder, pattern, error);
  if (std::error_code absent; fs::is_directory(start_folder_ / folder, absent))
    mark_ = mark_of(os::FileId::of(start_folder_ / folder));

  // A producer whose socket was deleted still serves the consumers that it has.
  std::erase_if(rings_, [&](const auto& ring) {
    if (ring->is_connected() || ring->has_frame() ||
        std::ranges::binary_search(addresses, ring->address()))
      return false;
    if (auto event = ring->review(now_ns, false)) events.push_back(std::move(*event));
    return true;
  });
  for (const std::string& address : addresses) {
    const auto place = std::ranges::lower_bound(rings_, address, {}, &FollowedRing::address);
    if (place == rings_.end() || (*place)->address() != address)
      rings_.insert(place, follow(address, now_ns));
  }

  const bool empty = rings_.empty() && now_ns - created_ns_ > empty_folder_grace.count();
  if (empty && !std::exchange(reported_empty_, true)) {
    events.push_back({folder_, RingState::absent,
                      fmt::format("No ring in {} yet{}", printable(folder_),
                                  error ? ": " + error.message() : "")});
  }
  if (!rings_.empty()) reported_empty_ = true;  // Each ring reports its own disappearance.
}

}  // namespace cudaring::batch
