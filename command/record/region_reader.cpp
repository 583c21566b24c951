#include "record/region_reader.hpp"

#include <filesystem>

namespace cudaring::command {
namespace {

/// How long a model that is running may take to admit a consumer.
constexpr Timeout time_to_connect = std::chrono::seconds(1);

}  // namespace

RegionReader::RegionReader(std::string address, Timeout rewind) : address_(std::move(address)) {
  try {
    consumer_.emplace(PacketConsumerOptions{.address = address_,
                                            .rewind = std::max(rewind, Timeout(0)),
                                            .connection_timeout = forever,
                                            .reconnect = Reconnect::always});
  } catch (const Error& error) {
    error_ = error.what();
  }
}

void RegionReader::catch_up() try {
  for (Packet packet; consumer_ && consumer_->next(packet, Timeout(0)) == Status::ok;) {
    std::optional<RegionResult> result = result_in(packet);
    if (!result) fail(ErrorCode::incompatible, "{} is not a ring of regions", address_);
    newest_ns_ = std::max(newest_ns_, result->capture_time_ns);
    disorder_ns_ =
        std::max(disorder_ns_, newest_ns_ - std::max<int64_t>(result->capture_time_ns, 0));
    waiting.push_back(std::move(*result));
  }
} catch (const Error& error) {
  error_ = error.what();
  consumer_.reset();
}

bool RegionReader::may_still_send(int64_t capture_time_ns) const {
  // A pool of workers publishes out of order, and may be later than it has been so far.
  const bool has_passed =
      newest_ns_ >= capture_time_ns && (newest_ns_ - capture_time_ns) / 2 >= disorder_ns_;
  if (!consumer_ || has_passed) return false;
  std::error_code absent;
  return consumer_->stats().connected || (Timeout(now_ns() - created_ns_) < time_to_connect &&
                                          std::filesystem::is_socket(address_, absent));
}

}  // namespace cudaring::command
