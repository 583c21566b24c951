// What the source reads of a peer beyond the library's own checks: caps, metas, events and times.
#include "base/envelope.hpp"
#include "base/records.hpp"
#include "faults/fuzz/input.hpp"
#include "gst/metadata/caps.hpp"
#include "gst/metadata/event_log.hpp"
#include "gst/metadata/metas.hpp"
#include "gst/source/restamper.hpp"

GST_DEBUG_CATEGORY(cudaring_debug);

namespace cudaring::gst {
namespace {

/// GStreamer's parsers complain of each bad text, and then refuse it. Any other complaint means
/// that a peer's value has reached GStreamer unchecked.
bool may_complain = true;

void log_message(const gchar* /*domain*/, GLogLevelFlags level, const gchar* text, gpointer) {
  if (may_complain || (level & (G_LOG_LEVEL_CRITICAL | G_LOG_LEVEL_WARNING)) == 0) return;
  g_printerr("%s\n", text);
  std::abort();
}

bool has_text(const Record& record) {
  using envelope::Tag;
  return record.tag == Tag::serialized || record.tag == Tag::region_parameter ||
         record.tag == Tag::custom;
}

/// The buffer is also copied, as an element downstream would.
void read_and_copy_metas(Bytes metadata) {
  may_complain =
      std::ranges::any_of(envelope::read_records(envelope::split(metadata).records), has_text);
  const Ref buffer(gst_buffer_new());
  ReceivedMetas(metadata, 64, 48).add_to(buffer.get());
  const Ref copy(gst_buffer_copy(buffer.get()));
}

void read_stream(Cursor input) {
  FrameInfo info = {.pts_ns = std::max(input.take<int64_t>(), no_time),
                    .duration_ns = std::max(input.take<int64_t>(), no_time),
                    .present_time_ns = std::max<int64_t>(input.take<int64_t>(), 0)};
  EventLogReader log;
  (void)log.read(input.rest());
  for (const auto mode : {Restamper::Mode::clock, Restamper::Mode::original}) {
    Restamper restamper(mode);
    restamper.note_synchronizing(GST_MSECOND);
    const Ref buffer(gst_buffer_new());
    for (int i = 0; i < 3; ++i) {
      const auto segment =
          restamper.stamp(buffer.get(), info, log.segment(), {i * GST_SECOND, GST_SECOND});
      fuzz::require(!segment || segment->start <= segment->stop);
      restamper.break_continuity();
    }
  }
}

void read_one(Cursor input) {
  may_complain = true;
  const auto choice = input.take<char>();
  if (choice == 'c') {
    const Bytes text = input.rest();
    (void)parse_caps({reinterpret_cast<const char*>(text.data()), text.size()},
                     make_layout("NV12", 64, 48, Memory::host));
  } else if (choice == 'm') {
    read_and_copy_metas(input.rest());
  } else {
    read_stream(input);
  }
}

}  // namespace
}  // namespace cudaring::gst

extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  g_setenv("GST_REGISTRY_DISABLE", "yes", TRUE);
  g_unsetenv("GST_TRACERS");
  g_log_set_default_handler(cudaring::gst::log_message, nullptr);
  gst_init(nullptr, nullptr);
  GST_DEBUG_CATEGORY_INIT(cudaring_debug, "cudaring", 0, "cudaring");
  cudaring::gst::register_metas();
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const cudaring::Cursor input(std::as_bytes(std::span(data, size)), "the input is used up");
  cudaring::fuzz::accepted([&] { cudaring::gst::read_one(input); });
  return 0;
}
