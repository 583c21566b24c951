// `cudaring cat`: a ring on standard output.
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <set>
#include <thread>

#include "base/deadline.hpp"
#include "base/fail.hpp"
#include "cat/writer.hpp"
#include "gstreamer_module.hpp"
#include "region_lines.hpp"
#include "rings.hpp"
#include "text.hpp"

namespace cudaring::command {
namespace {

/// Whether standard output is a file whose extension implies `--format raw`.
bool output_is_named_raw() {
  static const std::set<std::string> endings{".264",  ".265", ".h264",  ".h265", ".hevc", ".ivf",
                                             ".jpeg", ".jpg", ".mjpeg", ".mjpg", ".ppm"};
  std::error_code no_name;
  return endings.contains(std::filesystem::read_symlink("/proc/self/fd/1", no_name).extension());
}

/// Retries until the timeout, since `cat` may be started just before its producer.
ProducerStats stats_of_ring(const CatOptions& options) {
  for (const Deadline deadline(options.timeout);; std::this_thread::sleep_for(20ms)) {
    try {
      return query_stats(options.address, options.timeout);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::no_producer || deadline.passed()) throw;
    }
  }
}

/// Writes a ring of regions as JSON, with times that count from its first result.
class ResultWriter final : public Writer<Packet> {
 public:
  ResultWriter(std::string model, const Packet& first)
      : model_(std::move(model)), start_ns_(first.info().capture_time_ns) {}

  void write(Packet& packet) override {
    const std::optional<RegionResult> result = result_in(packet);
    if (!result) fail(ErrorCode::incompatible, "The ring no longer has regions");
    write_out(result_line(result->capture_time_ns - start_ns_, model_, *result));
  }

 private:
  const std::string model_;
  const int64_t start_ns_;
};

/// Prints why the producer was lost. Unless `cat` is lossless, it then waits for the next one.
auto loss_reporter(const CatOptions& options) {
  return [lossless = options.lossless](const ConsumerEvent& event) {
    const bool is_lost = event.kind == ConsumerEvent::Kind::lost;
    if (!is_lost && event.unfinished.empty()) return;
    say("cudaring: " + event.message);
    if (is_lost && !lossless) say("cudaring: waiting for the next producer");
  };
}

/// `make_writer` is called with the first item. Returns the exit status.
template <class Item>
int copy_out(auto&& consumer, auto make_writer) {
  std::unique_ptr<Writer<Item>> writer;
  uint64_t missed = 0;
  try {
    for (Item item;;) {
      const Status status = consumer.next(item, writer ? writer->patience() : forever);
      if (status == Status::ok) {
        if (!writer) writer = make_writer(item);
        writer->write(item);
        missed += item.dropped_before();
      } else if (status == Status::timeout) {
        writer->flush();
      } else {
        break;
      }
    }
    if (writer) writer->finish();
  } catch (const ReaderGone&) {  // NOLINT(bugprone-empty-catch): that is a normal end
  } catch (const Error& error) {
    // Write out the items that arrived before the error.
    if (writer) never_throw([&] { writer->finish(); });
    if (error.code() == ErrorCode::producer_lost) return 1;  // loss_reporter() says why.
    throw;
  }
  if (missed > 0)
    say(fmt::format("cudaring: {} were missed. A slow reader can have --lossless", missed));
  return 0;
}

/// Call it before connecting, since GStreamer may take longer to load than a ring keeps its items.
template <class Item>
std::unique_ptr<Writer<Item>> matroska_writer_if_chosen(const CatOptions& options,
                                                        const char* name) {
  if (options.format != CatOptions::Format::matroska) return nullptr;
  return std::unique_ptr<Writer<Item>>(gstreamer_function<Writer<Item>*()>(name)());
}

}  // namespace

void write_out(std::string_view bytes) {
  if (!print(bytes)) throw ReaderGone();
}

int cat(const CatOptions& options) {
  const ProducerStats ring = stats_of_ring(options);
  const bool has_regions = ring.format == regions_media_type;
  if (isatty(STDOUT_FILENO) != 0 && !has_regions) {
    fail(ErrorCode::invalid_argument, "That is not for a terminal. Add `| ffplay -`, or `> FILE`");
  }
  std::signal(SIGPIPE, SIG_IGN);
  const Delivery delivery = options.lossless ? Delivery::lossless : Delivery::drop_oldest;
  const WriterOptions form{
      .raw = options.format == CatOptions::Format::raw || output_is_named_raw(),
      .lossless = options.lossless};
  if (has_packets(ring)) {
    auto matroska = matroska_writer_if_chosen<Packet>(options, "cudaring_matroska_packet_writer");
    return copy_out<Packet>(
        PacketConsumer({.address = options.address,
                        .rewind = options.rewind,
                        .delivery = delivery,
                        .on_event = loss_reporter(options)}),
        [&](const Packet& first) -> std::unique_ptr<Writer<Packet>> {
          if (!matroska && result_in(first))
            return std::make_unique<ResultWriter>(model_at(options.address), first);
          return matroska ? std::move(matroska) : make_packet_writer(first, form);
        });
  }
  if (options.rewind > 0s) {
    fail(ErrorCode::invalid_argument,
         "{0} has frames, and so no history for --rewind. A camera's is at {0}.video",
         options.address);
  }
  auto matroska = matroska_writer_if_chosen<Frame>(options, "cudaring_matroska_frame_writer");
  constexpr uint32_t queue_length = 16;  // Covers the start-up time of the pipe's reader.
  return copy_out<Frame>(Consumer({.address = options.address,
                                   .delivery = delivery,
                                   .buffer_size = queue_length,
                                   .on_event = loss_reporter(options)}),
                         [&](const Frame& first) {
                           return matroska ? std::move(matroska)
                                           : make_frame_writer(first.layout(), form);
                         });
}

}  // namespace cudaring::command
