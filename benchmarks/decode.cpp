// Decoding alone, which a server's cameras are measured against.
//
//   decode SECONDS LAUNCH_LINE
//
// It prints the pictures a second of all the line's decoders, and the median microseconds from a
// packet to its picture. That needs a clip with no B-frames.
#include <gst/video/video.h>

#include <algorithm>
#include <cstdio>
#include <deque>
#include <list>
#include <thread>
#include <vector>

#include "base/mutex.hpp"
#include "cudaring/common.hpp"
#include "gst/gobject/factories.hpp"

namespace {

using namespace cudaring;
using gst::Ref;

class Stopwatch {
 public:
  explicit Stopwatch(GstVideoDecoder* decoder) {
    probe<&Stopwatch::on_packet>(GST_VIDEO_DECODER_SINK_PAD(decoder));
    probe<&Stopwatch::on_picture>(GST_VIDEO_DECODER_SRC_PAD(decoder));
  }

  /// How long each picture has taken, since this was last called.
  std::vector<int64_t> take() {
    const Lock lock(mutex_);
    return std::exchange(times_ns_, {});
  }

 private:
  template <auto Note>
  void probe(GstPad* pad) {
    const auto call = [](GstPad*, GstPadProbeInfo*, gpointer self) {
      (static_cast<Stopwatch*>(self)->*Note)();
      return GST_PAD_PROBE_OK;
    };
    gst_pad_add_probe(pad, GST_PAD_PROBE_TYPE_BUFFER, call, this, nullptr);
  }

  void on_packet() {
    const Lock lock(mutex_);
    arrivals_ns_.push_back(now_ns());
  }

  void on_picture() {
    const Lock lock(mutex_);
    times_ns_.push_back(now_ns() - arrivals_ns_.front());
    arrivals_ns_.pop_front();
  }

  Mutex mutex_;
  std::deque<int64_t> arrivals_ns_ GUARDED_BY(mutex_);
  std::vector<int64_t> times_ns_ GUARDED_BY(mutex_);
};

std::vector<int64_t> take_all(std::list<Stopwatch>& watches) {
  std::vector<int64_t> all;
  for (Stopwatch& watch : watches) std::ranges::copy(watch.take(), std::back_inserter(all));
  return all;
}

}  // namespace

int main(int count, char** words) {
  gst_init(nullptr, nullptr);
  if (count != 3) return 2;
  const std::chrono::duration<double> length(std::stod(words[1]));
  const Ref pipeline(gst_parse_launch(words[2], nullptr));
  if (!pipeline) return 2;

  std::list<Stopwatch> watches;
  for (const GList* child = GST_BIN_CHILDREN(pipeline.get()); child; child = child->next) {
    if (GST_IS_VIDEO_DECODER(child->data)) watches.emplace_back(GST_VIDEO_DECODER(child->data));
  }
  gst_element_set_state(pipeline.get(), GST_STATE_PLAYING);
  gst_element_get_state(pipeline.get(), nullptr, nullptr, GST_CLOCK_TIME_NONE);
  std::this_thread::sleep_for(length / 4);
  take_all(watches);
  const int64_t start_ns = now_ns();
  std::this_thread::sleep_for(length);
  std::vector<int64_t> times_ns = take_all(watches);
  const double seconds = double(now_ns() - start_ns) / 1e9;
  gst_element_set_state(pipeline.get(), GST_STATE_NULL);

  if (times_ns.empty()) return 1;
  std::ranges::sort(times_ns);
  std::printf("%f %f\n", double(times_ns.size()) / seconds,
              double(times_ns[times_ns.size() / 2]) / 1e3);
}
