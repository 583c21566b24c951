// Caps, layout and allocation: that the pixels and their description arrive, and at what cost.
#include "cudaring/producer.hpp"
#include "elements/check.hpp"
#include "kernels/pattern/pattern.hpp"

namespace cudaring::test {
namespace {

bool copies_for(const Pipeline& producer, const std::string& reason, int count) {
  const std::string entry = reason + "=(guint64)" + std::to_string(count);
  return eventually([&] { return producer.stats_text("sink").find(entry) != std::string::npos; });
}

std::vector<std::string> cuda_formats() {
  const Pipeline any("fakesrc ! cudaringsink name=sink", GST_STATE_NULL);
  const Ref caps(gst_pad_get_pad_template_caps(GST_BASE_SINK_PAD(any["sink"])));
  const GValue* const list =
      gst_structure_get_value(gst_caps_get_structure(caps.get(), 0), "format");
  std::vector<std::string> formats;
  formats.reserve(gst_value_list_get_size(list));
  for (guint i = 0; i < gst_value_list_get_size(list); ++i) {
    formats.emplace_back(g_value_get_string(gst_value_list_get_value(list, i)));
  }
  return formats;
}

void set_filter(const Pipeline& producer, const std::string& fields) {
  gst_util_set_object_arg(G_OBJECT(producer["filter"]), "caps", video(fields).c_str());
}

void add_video_meta(GstBuffer* buffer, const GstVideoInfo& info) {
  gst_buffer_add_video_meta_full(buffer, GST_VIDEO_FRAME_FLAG_NONE, info.finfo->format, info.width,
                                 info.height, info.finfo->n_planes, info.offset, info.stride);
}

GstVideoInfo padded(GstVideoInfo info, guint left, guint top) {
  GstVideoAlignment alignment{
      .padding_top = top, .padding_bottom = 6, .padding_left = left, .padding_right = 10};
  EXPECT(gst_video_info_align(&info, &alignment));
  return info;
}

void add_crop(GstBuffer* buffer, guint x, guint y, guint width, guint height) {
  GstVideoCropMeta* const crop = gst_buffer_add_video_crop_meta(buffer);
  std::tie(crop->x, crop->y, crop->width, crop->height) = std::tie(x, y, width, height);
}

}  // namespace

ELEMENT_TEST(frames_are_written_and_read_in_place) {
  const Ring ring;
  const Pipeline consumer(ring.to_app("io-mode=import"));
  const Pipeline producer(ring.from_pattern("num-buffers=100"));
  for (int number = 0; number < 100; ++number) {
    const Ref<GstSample> sample = consumer.pull();
    EXPECT_EQ(buffer_in(sample)->offset, number);
    EXPECT_EQ(gst_is_cuda_memory(gst_buffer_peek_memory(buffer_in(sample), 0)), on_gpu());
    EXPECT(has_pattern(sample));
  }
  EXPECT(!consumer.try_pull());
  EXPECT_EQ(producer.stat("sink", "copies"), 0);
  EXPECT_EQ(consumer.stat("source", "copied"), 0);
  EXPECT(producer.stat("sink", "slots") <= 4 + 3 + 1);
}

ELEMENT_TEST(every_field_of_the_caps_arrives) {
  const std::string fields =
      "format=P010_10LE,width=64,height=48,framerate=30000/1001,pixel-aspect-ratio=16/11,"
      "interlace-mode=interleaved,field-order=top-field-first,chroma-site=cosited,"
      "colorimetry=bt2100-pq,content-light-level=(string)1000:400,"
      "mastering-display-info=(string)35400:14600:8500:39850:6550:2300:15635:16450:10000000:1,"
      "camera=(string)door,zones=(int)<1,2>,lens=(structure)[lens,mm=(double)2.8;]";
  const Ring ring;
  const Pipeline consumer(ring.to_app());
  const Pipeline producer(ring.from_pattern("num-buffers=1", "", fields));
  const Ref expected(gst_caps_from_string(video(fields).c_str()));
  EXPECT(gst_caps_is_strictly_equal(gst_sample_get_caps(consumer.pull().get()), expected.get()));
}

ELEMENT_TEST(fields_of_a_type_that_this_process_lacks_arrive_as_strings) {
  const Ring ring;
  const Pipeline consumer(ring.to_app());
  Producer producer({.address = ring.address, .memory = memory()});
  EXPECT(producer.wait_for_consumers(1, patience) == Status::ok);
  const std::string caps =
      "video/x-raw, " + Ring::small +
      ", multiview-flags=(GstVideoMultiviewFlagsSet)0:ffffffff, lens=(AcmeLens)wide";
  producer.publish(*producer.acquire(make_layout("NV12", 64, 48, memory())), {.caps = caps});
  const Ref<GstSample> sample = consumer.pull();
  const GstStructure* const fields = gst_caps_get_structure(gst_sample_get_caps(sample.get()), 0);
  EXPECT(
      gst_structure_has_field_typed(fields, "multiview-flags", GST_TYPE_VIDEO_MULTIVIEW_FLAGSET));
  EXPECT(g_strcmp0(gst_structure_get_string(fields, "lens"), "wide") == 0);
}

ELEMENT_TEST(alternate_fields_arrive_one_to_a_buffer) {
  const Ring ring;
  const std::string caps = "video/x-raw(format:Interlaced),interlace-mode=alternate," + Ring::small;
  const Pipeline consumer(ring.to_app());
  const Pipeline producer("appsrc name=in format=time caps=\"" + caps + "\" !" + ring.sink());
  const Ref<GstBuffer> field = pattern_buffer(0, info_of("format=NV12,width=64,height=24"));
  GST_BUFFER_FLAG_SET(field.get(), GST_VIDEO_BUFFER_FLAG_BOTTOM_FIELD);
  producer.push(field);

  const Ref<GstSample> got = consumer.pull();
  EXPECT(gst_caps_is_equal(gst_sample_get_caps(got.get()),
                           Ref(gst_caps_from_string(caps.c_str())).get()));
  EXPECT(GST_VIDEO_BUFFER_IS_BOTTOM_FIELD(buffer_in(got)));
  std::vector<char> pixels(gst_buffer_get_size(field.get()));
  gst_buffer_extract(field.get(), 0, pixels.data(), pixels.size());
  EXPECT_EQ(gst_buffer_memcmp(buffer_in(got), 0, pixels.data(), pixels.size()), 0);
}

ELEMENT_TEST(every_cuda_format_arrives_at_odd_and_tiny_sizes) {
  const Ref<GstContext> context = application_context();
  const std::vector<std::string> formats = cuda_formats();
  EXPECT(formats.size() >= 35);
  for (const std::string& format : formats) {
    for (const char* const size :
         {"width=1,height=1", "width=35,height=17", "width=513,height=2"}) {
      const Ring ring;
      const Pipeline consumer(ring.to_app("io-mode=import"), GST_STATE_NULL);
      const Pipeline producer(
          ring.from_pattern("num-buffers=1", "", "format=" + format + "," + size), GST_STATE_NULL);
      producer.play_with(context);
      consumer.play_with(context);
      const Ref<GstSample> sample = consumer.pull();
      fail_unless(has_pattern(sample), "%s, %s", format.c_str(), size);
      const Ref copy(gst_buffer_copy_deep(buffer_in(sample)));
      fail_unless(has_pattern(Ref(gst_sample_new(copy.get(), gst_sample_get_caps(sample.get()),
                                                 nullptr, nullptr))),
                  "A copy of %s, %s", format.c_str(), size);
      EXPECT_EQ(producer.stat("sink", "copies") + consumer.stat("source", "copied"), 0);
    }
  }
}

ELEMENT_TEST(host_the_library_lays_frames_out_as_gstreamer_does) {
  for (const std::string& format : cuda_formats()) {
    for (const uint32_t side : {1, 2, 35, 64, 1081}) {
      GstVideoInfo info;
      gst_video_info_set_format(&info, gst_video_format_from_string(format.c_str()), side, side);
      const Layout layout = make_layout(format, side, side, Memory::host);
      fail_unless(layout.size == info.size, "%s at %u", format.c_str(), side);
      for (size_t i = 0; i < layout.planes.size(); ++i) {
        EXPECT_EQ(layout.planes[i].offset, info.offset[i]);
        EXPECT_EQ(layout.planes[i].stride, info.stride[i]);
      }
    }
  }
}

ELEMENT_TEST(formats_that_cuda_memory_lacks_arrive_in_system_memory) {
  for (const std::string format : {"GRAY8", "NV16", "v210", "A420"}) {
    const Ring ring;
    const std::string frames =
        "videotestsrc num-buffers=1 ! video/x-raw,width=96,height=17,format=" + format + " !";
    const Pipeline consumer(ring.to_app());
    const Pipeline producer(frames + ring.sink());
    const Pipeline reference(frames + " appsink name=out");
    const Ref<GstSample> got = consumer.pull();
    const Ref<GstSample> expected = reference.pull();
    GstMapInfo map;
    EXPECT(gst_buffer_map(buffer_in(expected), &map, GST_MAP_READ));
    // The first plane, which has no padding at this width.
    const size_t bytes =
        static_cast<size_t>(info_of("width=96,height=17,format=" + format).stride[0]) * 17;
    fail_unless(gst_buffer_memcmp(buffer_in(got), 0, map.data, bytes) == 0, "%s", format.c_str());
    gst_buffer_unmap(buffer_in(expected), &map);
  }
}

ELEMENT_TEST(frames_arrive_at_8k) {
  const Ring ring;
  const Pipeline consumer(ring.to_check());
  const Pipeline producer(
      ring.from_pattern("num-buffers=3", "", "format=NV12,width=7680,height=4320"));
  consumer.finish();
  EXPECT_EQ(consumer.stat("check", "frames"), 3);
}

ELEMENT_TEST(a_frame_past_the_size_limit_is_an_error_that_names_it) {
  const Ring ring;
  const Pipeline producer("videotestsrc ! video/x-raw,format=GRAY8,width=16385,height=2 !" +
                          ring.sink());
  producer.wait_for(GST_MESSAGE_ERROR, "limit of 16384 pixels");
}

ELEMENT_TEST(the_format_changes_while_old_frames_are_held_and_old_slots_are_freed) {
  const Ring ring;
  const Pipeline consumer(ring.to_app("io-mode=import") + " max-buffers=1");
  const Pipeline producer(
      ring.from_pattern("", "", "format=RGBA,width=1920,height=1080,framerate=30/1"));
  Ref<GstSample> old = consumer.pull();

  const std::string fields = "format=I420,width=33,height=21,framerate=5/1";
  set_filter(producer, fields);
  const Ref expected(gst_caps_from_string(video(fields).c_str()));
  for (Ref<GstSample> sample = consumer.pull();; sample = consumer.pull()) {
    EXPECT(has_pattern(sample));
    if (gst_caps_is_equal(gst_sample_get_caps(sample.get()), expected.get())) break;
  }
  EXPECT(has_pattern(old));
  old = {};
  const int64_t new_slot_bytes = on_gpu() ? 2 << 20 : 4096;
  EXPECT(eventually([&] {
    return has_pattern(consumer.pull()) &&
           producer.stat("sink", "bytes") == producer.stat("sink", "slots") * new_slot_bytes;
  }));
  EXPECT_EQ(producer.stat("sink", "copies"), 0);
}

ELEMENT_TEST(a_downstream_that_cannot_take_the_frames_is_shown_the_producers_caps) {
  const Ring ring;
  const Pipeline consumer(ring.source() + " ! video/x-raw,format=RGB ! fakesink");
  const Pipeline producer(ring.from_pattern(""));
  const Ref<GstMessage> message =
      consumer.wait_for(GST_MESSAGE_ERROR, "format=(string)NV12, width=(int)64");
  g_autoptr(GError) error = nullptr;
  gst_message_parse_error(message.get(), &error, nullptr);
  EXPECT(g_error_matches(error, GST_CORE_ERROR, GST_CORE_ERROR_NEGOTIATION));
}

ELEMENT_TEST(padded_split_and_cropped_buffers_are_read_correctly) {
  const Ring ring;
  const Pipeline consumer(ring.to_app());
  const Pipeline producer(ring.from_app());
  const GstVideoInfo wide = padded(info_of(Ring::small), 8, 4);

  Ref<GstBuffer> with_padding = pattern_buffer(0, wide);
  add_video_meta(with_padding.get(), wide);
  producer.push(with_padding);

  const GstVideoInfo tight = info_of(Ring::small);
  const Ref<GstBuffer> whole = pattern_buffer(1);
  Ref split(gst_buffer_copy_region(
      whole.get(), GstBufferCopyFlags(GST_BUFFER_COPY_MEMORY | GST_BUFFER_COPY_DEEP), 0,
      tight.offset[1]));
  gst_buffer_copy_into(split.get(), whole.get(), GST_BUFFER_COPY_MEMORY, tight.offset[1], -1);
  EXPECT_EQ(gst_buffer_n_memory(split.get()), 2);
  split->offset = 1;
  add_video_meta(split.get(), tight);
  producer.push(split);

  // The same pixels as in the first, described as the middle of a larger frame.
  Ref<GstBuffer> cropped = pattern_buffer(2, wide);
  add_video_meta(cropped.get(), info_of("format=NV12,width=82,height=58"));
  add_crop(cropped.get(), 8, 4, 64, 48);
  producer.push(cropped);

  for (int number = 0; number < 3; ++number) {
    const Ref<GstSample> sample = consumer.pull();
    fail_unless(has_pattern(sample), "Frame %d", number);
    EXPECT(!gst_buffer_get_video_crop_meta(buffer_in(sample)));
  }
  EXPECT(copies_for(producer, on_gpu() ? "system-memory" : "other-pool", 2));
  EXPECT(copies_for(producer, "crop", 1));
}

ELEMENT_TEST(a_crop_within_the_caps_size_is_passed_on) {
  const Ring ring;
  const Pipeline consumer(ring.to_app());
  const Pipeline producer(ring.from_app());
  Ref<GstBuffer> buffer = pattern_buffer(0);
  add_crop(buffer.get(), 2, 4, 30, 20);
  producer.push(buffer);
  const Ref<GstSample> sample = consumer.pull();
  const GstVideoCropMeta* const crop = gst_buffer_get_video_crop_meta(buffer_in(sample));
  EXPECT(crop &&
         std::tie(crop->x, crop->y, crop->width, crop->height) == std::tuple(2U, 4U, 30U, 20U));
  EXPECT(has_pattern(sample));
}

ELEMENT_TEST(a_buffer_too_small_for_its_meta_is_an_error_and_no_clean_end) {
  const Ring ring;
  const Pipeline consumer(ring.to_app());
  const Pipeline producer(ring.from_app());
  Ref<GstBuffer> buffer = pattern_buffer(0);
  GstVideoInfo info = info_of(Ring::small);
  info.stride[1] *= 2;
  add_video_meta(buffer.get(), info);
  producer.push(buffer);
  producer.wait_for(GST_MESSAGE_ERROR, "outside its buffer");
  consumer.wait_for(GST_MESSAGE_ERROR, "Lost the producer");
}

ELEMENT_TEST(a_downstream_without_video_meta_gets_the_default_layout) {
  const Ring ring;
  const Pipeline consumer(ring.source() + " ! video/x-raw ! appsink name=out sync=false");
  Producer producer({.address = ring.address, .memory = memory()});
  EXPECT(producer.wait_for_consumers(1, patience) == Status::ok);
  const Layout packed = make_layout("NV12", 35, 17, Memory::host);
  std::vector<std::byte> pixels(packed.size);
  kernels::cpu_pattern()->fill(pixels.data(), packed, 3, nullptr);
  const ConstPlaneData planes[] = {{pixels.data(), 36}, {&pixels[packed.planes[1].offset], 36}};
  producer.publish_copy(with_gpu_pitch(packed), {.planes = planes}, {.offset = 3});
  EXPECT(has_pattern(consumer.pull(), false));
  EXPECT_EQ(consumer.stat("source", "copied"), 1);
}

ELEMENT_TEST(an_element_that_draws_in_place_changes_only_its_own_copy) {
  const Ring ring;
  const Pipeline witness(ring.to_app());
  const Pipeline painter(ring.to_app(), GST_STATE_NULL);
  watch(painter["out"], "sink", GST_PAD_PROBE_TYPE_BUFFER, [](GstPadProbeInfo* info) {
    info->data = gst_buffer_make_writable(GST_PAD_PROBE_INFO_BUFFER(info));
    EXPECT_EQ(gst_buffer_memset(GST_PAD_PROBE_INFO_BUFFER(info), 0, 0, 64), 64);
  });
  painter.set_state(GST_STATE_PLAYING);
  const Pipeline producer(ring.from_pattern("num-buffers=2", "wait-for-consumers=2"));
  for (int i = 0; i < 2; ++i) EXPECT(!has_pattern(painter.pull()));
  for (int i = 0; i < 2; ++i) EXPECT(has_pattern(witness.pull()));
}

ELEMENT_TEST(a_published_buffer_is_read_only_for_upstream_too) {
  const Ring ring;
  Ref<GstBuffer> kept;
  const Pipeline consumer(ring.to_app());
  const Pipeline producer(ring.from_pattern("num-buffers=1"), GST_STATE_NULL);
  watch(producer["sink"], "sink", GST_PAD_PROBE_TYPE_BUFFER, [&](GstPadProbeInfo* info) {
    kept = Ref<GstBuffer>::share(GST_PAD_PROBE_INFO_BUFFER(info));
  });
  producer.set_state(GST_STATE_PLAYING);
  producer.finish();
  producer.set_state(GST_STATE_NULL);
  EXPECT_EQ(gst_buffer_memset(kept.get(), 0, 0, 64), 64);
  if (GstMapInfo map;
      on_gpu() && gst_buffer_map(kept.get(), &map, GstMapFlags(GST_MAP_READ | GST_MAP_CUDA))) {
    gst_cuda_memory_sync(GST_CUDA_MEMORY_CAST(map.memory));
    gst_buffer_unmap(kept.get(), &map);
  }
  EXPECT(has_pattern(consumer.pull()));
}

ELEMENT_TEST(upstream_that_holds_more_than_its_share_gets_memory_that_is_copied) {
  const Ring ring;
  std::vector<Ref<GstBuffer>> hoard;
  const Pipeline consumer(ring.to_check());
  const Pipeline producer(ring.from_pattern("num-buffers=20", "max-slots=16"), GST_STATE_NULL);
  watch(producer["sink"], "sink", GST_PAD_PROBE_TYPE_BUFFER, [&](GstPadProbeInfo* info) {
    hoard.push_back(Ref<GstBuffer>::share(GST_PAD_PROBE_INFO_BUFFER(info)));
  });
  producer.set_state(GST_STATE_PLAYING);
  consumer.finish();
  EXPECT_EQ(consumer.stat("check", "frames"), 20);
  EXPECT(copies_for(producer, "no-free-slot", 20 - 7));
}

ELEMENT_TEST(each_io_mode_copies_when_it_says) {
  for (const auto& [mode, copies] : {std::pair("copy", 10), {"auto", 7}}) {
    const Ring ring;
    const Pipeline consumer(ring.to_app(std::string("io-mode=") + mode));
    const Pipeline producer(ring.from_pattern("num-buffers=10"));
    for (const Ref<GstSample>& sample : consumer.pull_all()) EXPECT(has_pattern(sample));
    EXPECT_EQ(consumer.stat("source", "copied"), copies);
  }
  const Ring ring;
  const Pipeline consumer(ring.to_app("io-mode=import"));
  const Pipeline producer(ring.from_pattern("num-buffers=10"));
  consumer.wait_for(GST_MESSAGE_WARNING, "Raise max-held");
  EXPECT_EQ(consumer.stat("source", "delivered"), 4);
  for (int i = 0; i < 10; ++i) EXPECT(has_pattern(consumer.pull()));
  EXPECT_EQ(consumer.stat("source", "copied"), 0);
}

ELEMENT_TEST(a_producer_whose_caps_belie_its_frames_is_dropped) {
  const std::string deep = "video/x-raw,a=" + std::string(60'000, '<');
  for (const std::string& caps :
       {std::string("video/x-raw,format=NV12,width=640,height=480"), deep,
        std::string("video/x-raw,format=NV12,width=64,height=48,interlace-mode=alternate"),
        std::string("audio/x-raw"), std::string("\xff\x1b")}) {
    const Ring ring;
    const Pipeline consumer(ring.to_app());
    Producer producer({.address = ring.address, .memory = memory()});
    EXPECT(producer.wait_for_consumers(1, patience) == Status::ok);
    producer.publish(*producer.acquire(make_layout("NV12", 64, 48, memory())), {.caps = caps});
    consumer.wait_for(GST_MESSAGE_ERROR, "Lost the producer at " + ring.address);
  }
}

}  // namespace cudaring::test
