// What the elements' tests share. Each runs in a process of its own, on the back end that the
// runner names. A test whose name starts with host_ or gpu_ runs on that memory alone.
#pragma once

#include <gst/app/app.h>
#include <gst/check/gstcheck.h>
#include <gst/cuda/gstcuda.h>
#include <gst/video/video.h>

#undef fail  // It would rewrite the standard library's streams.

#include <functional>
#include <string>
#include <vector>

#include "gst/gobject/ref.hpp"
#include "support/backend.hpp"

#define ELEMENT_TEST(name)                                                           \
  static void name##_body();                                                         \
  GST_START_TEST(name) {                                                             \
    name##_body();                                                                   \
  }                                                                                  \
  GST_END_TEST;                                                                      \
  [[maybe_unused]] static const bool name##_added =                                  \
      ::cudaring::test::add_test([](TCase* tests) { tcase_add_test(tests, name); }); \
  static void name##_body()

#define EXPECT(condition) fail_unless(static_cast<bool>(condition), "Expected %s", #condition)
#define EXPECT_EQ(a, b) ck_assert_int_eq(static_cast<int64_t>(a), static_cast<int64_t>(b))

namespace cudaring::test {

using gst::Ref;

inline constexpr GstClockTime patience_ns = std::chrono::nanoseconds(patience).count();
inline const std::string cuda_video = "video/x-raw(memory:CUDAMemory)";

bool add_test(void (*add)(TCase*));

class Pipeline {
 public:
  explicit Pipeline(const std::string& line, GstState state = GST_STATE_PLAYING);
  Pipeline(const Pipeline&) = delete;
  Pipeline& operator=(const Pipeline&) = delete;
  ~Pipeline();

  [[nodiscard]] GstElement* get() const { return pipeline_.get(); }
  GstElement* operator[](const char* name) const;
  void set_state(GstState state) const;
  void play_with(const Ref<GstContext>& context) const;

  /// Waits until the last state change is complete. A first buffer can come out before that, and
  /// GStreamer can leave a pipeline stuck if it is flushed then, whatever its elements.
  void settle() const;

  /// Settles, then flushes from that source downstream. It keeps the running time, since a reset
  /// makes a live pipeline change state from inside the flush, which can deadlock.
  void flush(const char* source) const;

  /// The first message of that type whose text or structure has `text`. Any other error fails.
  Ref<GstMessage> wait_for(GstMessageType type, const std::string& text = "") const;
  void finish() const { wait_for(GST_MESSAGE_EOS); }

  /// From the appsink named "out". Null at the end of the stream.
  [[nodiscard]] Ref<GstSample> try_pull() const;
  [[nodiscard]] Ref<GstSample> pull() const;
  [[nodiscard]] std::vector<Ref<GstSample>> pull_all() const;

  /// Into the appsrc named "in".
  void push(Ref<GstBuffer> buffer) const;
  void end() const;

  /// A number from the ring-stats of "sink" or "source", or from the test-stats of "check".
  [[nodiscard]] int64_t stat(const char* element, const char* field) const;
  [[nodiscard]] std::string stats_text(const char* element) const;

 private:
  Ref<GstElement> pipeline_;
};

/// An address, and pieces of launch lines that use it.
struct Ring {
  Folder folder;
  std::string address = folder / "ring";

  /// Unless the options say otherwise it is unpaced, and waits for one consumer.
  [[nodiscard]] std::string sink(const std::string& options = "") const;
  /// Unless the options say otherwise it is lossless.
  [[nodiscard]] std::string source(const std::string& options = "") const;

  /// A consumer that ends in the appsink "out", or in the test sink "check".
  [[nodiscard]] std::string to_app(const std::string& options = "") const;
  [[nodiscard]] std::string to_check(const std::string& options = "") const;

  /// A producer of pattern frames, or of what is pushed into the appsrc "in".
  [[nodiscard]] std::string from_pattern(const std::string& source_options,
                                         const std::string& sink_options = "",
                                         const std::string& fields = small) const;
  [[nodiscard]] std::string from_app(const std::string& sink_options = "",
                                     const std::string& fields = small) const;

  static inline const std::string small = "format=NV12,width=64,height=48,framerate=50/1";
};

/// Video caps in the memory under test.
std::string video(const std::string& fields);

GstVideoInfo info_of(const std::string& fields);

inline constexpr GstClockTime frame_ns = 20 * GST_MSECOND;

/// Frame `number` of the pattern in system memory, laid out as `info` says, 20 ms long.
Ref<GstBuffer> pattern_buffer(uint64_t number, const GstVideoInfo& info = info_of(Ring::small));

/// Whether the CPU reads the pattern of the buffer's offset. Without `use_meta` it reads as an
/// element does that knows nothing of GstVideoMeta.
bool has_pattern(const Ref<GstSample>& sample, bool use_meta = true);

inline GstBuffer* buffer_in(const Ref<GstSample>& sample) {
  return gst_sample_get_buffer(sample.get());
}

GstClockTime running_time(const Ref<GstSample>& sample);

/// Waits until the running time of the element "source" has gone on by that much.
void let_pass(const Pipeline& consumer, GstClockTime time);

/// Calls `visit` for what passes the pad, on the streaming thread.
void watch(GstElement* element, const char* pad, int types,
           std::function<void(GstPadProbeInfo*)> visit);

/// Makes a context for the pipelines of one test to share, as an application would.
Ref<GstContext> application_context();

}  // namespace cudaring::test
