// What only a look inside cudaringcamera shows. tests/cameras has the rest.
#include <atomic>

#include "elements/check.hpp"

namespace cudaring::test {
namespace {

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

// The other order deadlocks urisourcebin, but only about once in 3,000 passes on a busy machine.
ELEMENT_TEST(host_a_camera_parses_its_file_only_once_its_pipeline_has_started) {
  static std::atomic<int> passes = 0;
  static std::atomic<int> early_passes = 0;
  const auto on_added = [](GSignalInvocationHint*, guint, const GValue* values, gpointer) {
    auto* const added = static_cast<GstElement*>(g_value_get_object(&values[1]));
    if (g_str_equal(G_OBJECT_TYPE_NAME(added), "GstParseBin")) {
      if (GST_STATE(gst::top_level_of(added).get()) != GST_STATE_PLAYING) ++early_passes;
      ++passes;
    }
    return gboolean(TRUE);
  };

  const Ring ring;
  const std::string still = ring.folder / "still.jpg";
  Pipeline("videotestsrc num-buffers=1 ! jpegenc ! filesink location=" + still).finish();
  g_signal_add_emission_hook(g_signal_lookup("element-added", GST_TYPE_BIN), 0, on_added, nullptr,
                             nullptr);
  slow_down_changes_of_state();
  const Pipeline camera("cudaringcamera memory=host uri=" + still + " address=" + ring.address);
  EXPECT(eventually([] { return passes >= 2; }));
  EXPECT_EQ(early_passes, 0);
}

}  // namespace cudaring::test
