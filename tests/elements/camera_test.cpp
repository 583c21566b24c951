// What only a look inside cudaringcamera shows. tests/cameras has the rest.
#include <atomic>

#include "elements/check.hpp"

namespace cudaring::test {
namespace {

/// A camera whose file is one picture.
std::string still_camera(const Ring& ring, const std::string& options = "") {
  const std::string still = ring.folder / "still.jpg";
  Pipeline("videotestsrc num-buffers=1 ! jpegenc ! filesink location=" + still).finish();
  return "pipeline.( cudaringcamera name=camera memory=host uri=" + still +
         " address=" + ring.address + " " + options + " )";
}

/// From now on, calls `visit` for each element that is added to any bin.
void on_each_new_element(void (*visit)(GstElement*)) {
  const auto hook = [](GSignalInvocationHint*, guint, const GValue* values, gpointer call) {
    reinterpret_cast<decltype(visit)>(call)(GST_ELEMENT(g_value_get_object(&values[1])));
    return gboolean(TRUE);
  };
  g_signal_add_emission_hook(g_signal_lookup("element-added", GST_TYPE_BIN), 0, hook,
                             reinterpret_cast<gpointer>(visit), nullptr);
}

/// A thread pauses at each line that it logs about a change of state.
void slow_down_changes_of_state() {
  const auto pause = +[](GstDebugCategory* category, GstDebugLevel, const gchar*, const gchar*,
                         gint, GObject*, GstDebugMessage*, gpointer) {
    if (g_str_equal(gst_debug_category_get_name(category), "GST_STATES")) g_usleep(2000);
  };
  gst_debug_add_log_function(pause, nullptr, nullptr);
  gst_debug_set_threshold_for_name("GST_STATES", GST_LEVEL_INFO);
}

}  // namespace

// Parsing any earlier can deadlock, but too rarely for a test to wait for that.
ELEMENT_TEST(host_a_camera_parses_its_file_only_once_its_pipeline_has_started) {
  static std::atomic<int> passes = 0;
  static std::atomic<int> early_passes = 0;
  const Ring ring;
  const std::string line = still_camera(ring);
  on_each_new_element([](GstElement* added) {
    if (!g_str_equal(G_OBJECT_TYPE_NAME(added), "GstJpegParse")) return;
    if (GST_STATE(gst::top_level_of(added).get()) != GST_STATE_PLAYING) ++early_passes;
    ++passes;
  });
  slow_down_changes_of_state();
  const Pipeline camera(line);
  EXPECT(eventually([] { return passes >= 2; }));
  EXPECT_EQ(early_passes, 0);
}

ELEMENT_TEST(host_a_decoder_that_starts_slowly_is_not_taken_for_a_silent_camera) {
  const Ring ring;
  const std::string line = still_camera(ring, "timeout=1");
  on_each_new_element([](GstElement* added) {
    if (!GST_IS_VIDEO_DECODER(added)) return;
    watch(added, "sink", GST_PAD_PROBE_TYPE_BUFFER, [](GstPadProbeInfo*) { g_usleep(1'500'000); });
  });
  const Pipeline camera(line);
  camera.wait_for(GST_MESSAGE_ELEMENT, "live");
  EXPECT_EQ(camera.stat("camera", "source_errors"), 0);
}

}  // namespace cudaring::test
