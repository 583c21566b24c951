// cudaringoverlay's caps, metas and streams. test_overlay.py checks its pixels.
#include <gst/analytics/analytics.h>

#include <cmath>

#include "elements/check.hpp"
#include "gst/gobject/buffers.hpp"
#include "kernels/pattern/pattern.hpp"

namespace cudaring::test {
namespace {

const std::string canvas_format = "format=NV12,width=256,height=128,framerate=50/1";

/// Pattern frames through the element, and through nvcodec's elements on a GPU.
std::string overlay_line() {
  return "appsrc name=in format=time caps=\"video/x-raw," + canvas_format + "\" ! " +
         (on_gpu() ? "cudaupload ! " : "") + video("format=NV12") +
         " ! cudaringoverlay name=overlay ! " + (on_gpu() ? "cudadownload ! " : "") +
         "video/x-raw ! appsink name=out sync=false";
}

/// Adds metas just ahead of the element, since cudaupload would drop them.
void annotate(const Pipeline& pipeline, std::function<void(GstBuffer*)> add_metas) {
  watch(pipeline["overlay"], "sink", GST_PAD_PROBE_TYPE_BUFFER,
        [add = std::move(add_metas)](GstPadProbeInfo* info) {
          info->data = gst_buffer_make_writable(GST_PAD_PROBE_INFO_BUFFER(info));
          add(GST_PAD_PROBE_INFO_BUFFER(info));
        });
}

/// The luma, without the padding of its rows.
std::vector<uint8_t> luma_of(GstBuffer* buffer, const GstVideoInfo& info = info_of(canvas_format)) {
  GstVideoFrame frame;
  EXPECT(gst_video_frame_map(&frame, &info, buffer, GST_MAP_READ));
  std::vector<uint8_t> luma;
  const auto* row = static_cast<const uint8_t*>(frame.data[0]);
  for (int i = 0; i < info.height; ++i, row += frame.info.stride[0])
    luma.insert(luma.end(), row, row + info.width);
  gst_video_frame_unmap(&frame);
  return luma;
}

/// What the element makes of the same frame with each set of metas.
std::vector<std::vector<uint8_t>> drawn_with(
    const std::vector<std::function<void(GstBuffer*)>>& ways) {
  const Pipeline pipeline(overlay_line());
  annotate(pipeline, [&, next = size_t{0}](GstBuffer* buffer) mutable { ways.at(next++)(buffer); });
  std::vector<std::vector<uint8_t>> pictures;
  for (size_t i = 0; i < ways.size(); ++i) {
    pipeline.push(pattern_buffer(0, info_of(canvas_format)));
    pictures.push_back(luma_of(buffer_in(pipeline.pull())));
  }
  return pictures;
}

void add_cat_of_interest(GstBuffer* buffer) {
  gst_video_region_of_interest_meta_add_param(
      gst_buffer_add_video_region_of_interest_meta(buffer, "cat", 40, 30, 100, 60),
      gst_structure_from_string("detection, confidence=0.75, track_id=(guint64)7", nullptr));
}

void add_detected_cat(GstBuffer* buffer, int x = 40) {
  GstAnalyticsRelationMeta* const meta = gst_buffer_add_analytics_relation_meta(buffer);
  GstAnalyticsMtd box;
  GstAnalyticsMtd track;
  gst_analytics_relation_meta_add_od_mtd(meta, g_quark_from_string("cat"), x, 30, 100, 60, 0.75,
                                         &box);
  gst_analytics_relation_meta_add_tracking_mtd(meta, 7, 0, &track);
  gst_analytics_relation_meta_set_relation(meta, GST_ANALYTICS_REL_TYPE_RELATE_TO, box.id,
                                           track.id);
}

}  // namespace

ELEMENT_TEST(the_overlay_draws_either_kind_of_meta_and_an_object_that_has_both_once) {
  const auto both = [](GstBuffer* buffer) {
    add_cat_of_interest(buffer);
    add_detected_cat(buffer, 42);  // As a scaler's rounding may leave it.
  };
  const auto pictures = drawn_with({[](GstBuffer*) {}, add_cat_of_interest,
                                    [](GstBuffer* buffer) { add_detected_cat(buffer); }, both});
  EXPECT(pictures[0] == luma_of(pattern_buffer(0, info_of(canvas_format)).get()));
  EXPECT(pictures[1] != pictures[0]);
  EXPECT(pictures[2] == pictures[1]);
  EXPECT(pictures[3] == pictures[1]);
}

ELEMENT_TEST(the_overlay_ignores_numbers_that_are_not_finite_and_boxes_outside_the_frame) {
  const auto plain = [](GstBuffer* buffer) {
    return gst_buffer_add_video_region_of_interest_meta(buffer, "\xff\n<", 40, 30, 100, 60);
  };
  const auto hostile = [&](GstBuffer* buffer) {
    GstStructure* const fields = gst_structure_new_empty("detection");
    for (const char* const name : {"confidence", "x", "y", "w", "h"})
      gst_structure_set(fields, name, G_TYPE_DOUBLE, *name == 'w' ? HUGE_VAL : NAN, nullptr);
    gst_video_region_of_interest_meta_add_param(plain(buffer), fields);
    gst_buffer_add_video_region_of_interest_meta(buffer, "far", -1, -1, -1, -1);
    GstAnalyticsRelationMeta* const meta = gst_buffer_add_analytics_relation_meta(buffer);
    GstAnalyticsMtd box;
    for (const int edge : {G_MININT, G_MAXINT}) {
      gst_analytics_relation_meta_add_od_mtd(meta, 0, edge, edge, G_MAXINT, G_MAXINT, NAN, &box);
      gst_analytics_relation_meta_add_od_mtd(meta, 0, 50, 50, G_MININT, edge, NAN, &box);
    }
  };
  const auto pictures = drawn_with({plain, hostile});
  EXPECT(pictures[0] == pictures[1]);
}

ELEMENT_TEST(host_the_overlay_keeps_metas_and_times_and_copies_only_a_frame_that_it_draws_on) {
  const Pipeline pipeline(overlay_line());
  const Ref<GstBuffer> plain = pattern_buffer(0, info_of(canvas_format));
  pipeline.push(plain);
  EXPECT(gst_buffer_peek_memory(buffer_in(pipeline.pull()), 0) ==
         gst_buffer_peek_memory(plain.get(), 0));

  const Ref<GstBuffer> marked = pattern_buffer(3, info_of(canvas_format));
  add_cat_of_interest(marked.get());
  add_detected_cat(marked.get());
  gst_buffer_add_reference_timestamp_meta(
      marked.get(), Ref(gst_caps_new_empty_simple("timestamp/x-ntp")).get(), 1234, 0);
  pipeline.push(marked);
  const Ref<GstSample> sample = pipeline.pull();
  GstBuffer* const drawn = buffer_in(sample);
  EXPECT(luma_of(marked.get()) == luma_of(pattern_buffer(3, info_of(canvas_format)).get()));
  EXPECT(drawn->pts == marked->pts && drawn->offset == 3);
  EXPECT_EQ(gst_buffer_get_reference_timestamp_meta(drawn, nullptr)->timestamp, 1234);
  EXPECT_EQ(gst_buffer_get_n_meta(drawn, GST_VIDEO_REGION_OF_INTEREST_META_API_TYPE), 1);
  GstAnalyticsRelationMeta* const analytics = gst_buffer_get_analytics_relation_meta(drawn);
  GstAnalyticsMtd box;
  EXPECT(analytics && gst_analytics_relation_meta_get_od_mtd(analytics, 0, &box));
  EXPECT_EQ(gst_analytics_relation_meta_get_relation(analytics, 0, 1),
            GST_ANALYTICS_REL_TYPE_RELATE_TO);
}

ELEMENT_TEST(host_the_overlay_takes_any_strides_and_goes_on_after_a_flush_and_a_restart) {
  const Pipeline pipeline(overlay_line());
  annotate(pipeline, add_cat_of_interest);
  const auto draw = [&](int padding) {
    GstVideoInfo info = info_of(canvas_format);
    info.stride[0] = info.stride[1] = info.width + padding;
    info.offset[1] = static_cast<gsize>(info.stride[0]) * info.height;
    info.size = info.offset[1] * 3 / 2;
    Ref<GstBuffer> buffer = pattern_buffer(0, info);
    gst_buffer_add_video_meta_full(buffer.get(), GST_VIDEO_FRAME_FLAG_NONE, GST_VIDEO_FORMAT_NV12,
                                   info.width, info.height, 2, info.offset, info.stride);
    pipeline.push(std::move(buffer));
    return luma_of(buffer_in(pipeline.pull()));
  };
  const std::vector<uint8_t> first = draw(0);
  pipeline.flush("in");
  EXPECT(draw(7) == first);
  pipeline.set_state(GST_STATE_READY);
  pipeline.set_state(GST_STATE_PLAYING);
  EXPECT(draw(64) == first);
}

ELEMENT_TEST(host_the_overlay_keeps_the_caps_and_refuses_formats_that_it_cannot_draw_on) {
  const Pipeline pipeline("cudaringoverlay name=overlay ! fakesink", GST_STATE_PAUSED);
  const Ref pad(gst_element_get_static_pad(pipeline["overlay"], "sink"));
  const auto accepts = [&](const std::string& caps) {
    const std::string whole = caps + ",width=7,height=5,framerate=0/1";
    return gst_pad_query_accept_caps(pad.get(), Ref(gst_caps_from_string(whole.c_str())).get());
  };
  for (const std::string format : {"NV12", "I420", "P010_10LE", "RGB", "BGRx", "RGBP"})
    EXPECT(accepts("video/x-raw,format=" + format) && accepts(cuda_video + ",format=" + format));
  EXPECT(!accepts("video/x-raw,format=YUY2"));
  EXPECT(!accepts("video/x-raw(memory:GLMemory),format=RGBA"));

  const Pipeline converted(
      "videotestsrc num-buffers=1 ! video/x-raw,format=YUY2 ! videoconvert ! cudaringoverlay ! "
      "video/x-raw,format=BGR,width=33 ! fakesink");
  converted.finish();
}

// Upstream has a stream of its own here. First its writes are slow, and then the overlay's stream
// is, while upstream reuses its buffers.
ELEMENT_TEST(the_overlay_reads_a_frame_after_its_write_and_before_the_next) {
  for (const bool is_upstream_slow : {true, false}) {
    std::unique_ptr<kernels::Pattern> delay;
    const Pipeline pipeline(
        std::string("cudaringtestsrc num-buffers=6 work=") + (is_upstream_slow ? "6000" : "0") +
            " ! " + video(canvas_format) +
            " ! identity drop-allocation=true ! cudaringoverlay name=overlay captions=false ! "
            "appsink name=out sync=false",
        GST_STATE_READY);
    annotate(pipeline, [](GstBuffer* buffer) {
      gst_buffer_add_video_region_of_interest_meta(buffer, "top", 0, 0, 256, 2);
    });
    watch(pipeline["overlay"], "src", GST_PAD_PROBE_TYPE_BUFFER, [&](GstPadProbeInfo* info) {
      if (is_upstream_slow || !on_gpu()) return;
      auto* const memory =
          GST_CUDA_MEMORY_CAST(gst_buffer_peek_memory(GST_PAD_PROBE_INFO_BUFFER(info), 0));
      auto* const context = static_cast<CUctx_st*>(gst_cuda_context_get_handle(memory->context));
      const auto owner =
          std::make_shared<Ref<GstCudaContext>>(Ref<GstCudaContext>::share(memory->context));
      if (!delay) delay = kernels::gpu_pattern({context, owner});
      delay->work(20ms, gst_cuda_stream_get_handle(gst_cuda_memory_get_stream(memory)));
    });
    pipeline.set_state(GST_STATE_PLAYING);
    const std::vector<Ref<GstSample>> samples = pipeline.pull_all();
    EXPECT_EQ(samples.size(), 6);
    for (const Ref<GstSample>& sample : samples) {
      GstBuffer* const drawn = buffer_in(sample);
      std::vector<uint8_t> wanted =
          luma_of(pattern_buffer(drawn->offset, info_of(canvas_format)).get());
      const std::vector<uint8_t> luma = luma_of(drawn);
      std::fill_n(wanted.begin(), 2 * 256, luma[0]);
      EXPECT(luma == wanted);
    }
  }
}

}  // namespace cudaring::test
