// Analytics and the other metas that GStreamer cannot serialize, through either kind of ring.
#include <gst/analytics/analytics.h>

#include "cudaring/cudaring.hpp"
#include "elements/check.hpp"

namespace cudaring::test {
namespace {

/// What arrives of the buffer through a ring of frames, and through one of packets.
std::vector<Ref<GstSample>> through_both_kinds(const std::function<void(GstBuffer*)>& add_metas) {
  std::vector<Ref<GstSample>> samples;
  for (const bool packets : {false, true}) {
    const Ring ring;
    const Pipeline consumer(packets ? "cudaringpacketsrc address=" + ring.address +
                                          " ! appsink name=out sync=false"
                                    : ring.to_app());
    const Pipeline producer(packets ? "appsrc name=in format=time caps=video/x-vp9 ! "
                                      "cudaringpacketsink sync=false address=" +
                                          ring.address
                                    : ring.from_app());
    Ref<GstBuffer> buffer = pattern_buffer(0);
    add_metas(buffer.get());
    producer.push(std::move(buffer));
    samples.push_back(consumer.pull());
  }
  return samples;
}

/// What a library's consumer gets of such a buffer.
Frame library_frame_with(const std::function<void(GstBuffer*)>& add_metas) {
  const Ring ring;
  Consumer consumer({.address = ring.address, .connection_timeout = forever});
  const Pipeline producer(ring.from_app());
  Ref<GstBuffer> buffer = pattern_buffer(0);
  add_metas(buffer.get());
  producer.push(std::move(buffer));
  Frame frame;
  EXPECT(consumer.next(frame, patience) == Status::ok);
  return frame;
}

void add_tracked_person(GstBuffer* buffer) {
  GstAnalyticsRelationMeta* const meta = gst_buffer_add_analytics_relation_meta(buffer);
  GstAnalyticsMtd box;
  GstAnalyticsMtd classes;
  GstAnalyticsMtd track;
  gfloat levels[] = {0.5, 0.25};
  GQuark labels[] = {g_quark_from_string("adult"), g_quark_from_string("child")};
  gst_analytics_relation_meta_add_od_mtd(meta, g_quark_from_string("person"), 1, 2, 30, 40, 0.75,
                                         &box);
  gst_analytics_relation_meta_add_cls_mtd(meta, 2, levels, labels, &classes);
  gst_analytics_relation_meta_add_tracking_mtd(meta, 7, 100, &track);
  gst_analytics_tracking_mtd_update_last_seen(&track, 200);
  gst_analytics_relation_meta_set_relation(meta, GST_ANALYTICS_REL_TYPE_CONTAIN, box.id,
                                           classes.id);
  gst_analytics_relation_meta_set_relation(meta, GST_ANALYTICS_REL_TYPE_RELATE_TO, box.id,
                                           track.id);
}

}  // namespace

ELEMENT_TEST(analytics_arrive_with_their_relations_and_as_regions_of_interest) {
  for (const Ref<GstSample>& sample : through_both_kinds(add_tracked_person)) {
    GstAnalyticsRelationMeta* const meta =
        gst_buffer_get_analytics_relation_meta(buffer_in(sample));
    EXPECT(meta && gst_analytics_relation_get_length(meta) == 3);
    GstAnalyticsMtd part;
    EXPECT(gst_analytics_relation_meta_get_od_mtd(meta, 0, &part));
    std::array<gint, 4> box{};
    gfloat confidence = 0;
    gst_analytics_od_mtd_get_location(&part, box.data(), &box[1], &box[2], &box[3], &confidence);
    EXPECT((box == std::array{1, 2, 30, 40} && confidence == 0.75));
    EXPECT_EQ(gst_analytics_od_mtd_get_obj_type(&part), g_quark_from_string("person"));

    EXPECT(gst_analytics_relation_meta_get_cls_mtd(meta, 1, &part));
    EXPECT_EQ(gst_analytics_cls_mtd_get_quark(&part, 1), g_quark_from_string("child"));
    EXPECT(gst_analytics_cls_mtd_get_level(&part, 1) == 0.25);

    EXPECT(gst_analytics_relation_meta_get_tracking_mtd(meta, 2, &part));
    std::array<guint64, 3> track{};
    gboolean lost = TRUE;
    gst_analytics_tracking_mtd_get_info(&part, track.data(), &track[1], &track[2], &lost);
    EXPECT((track == std::array<guint64, 3>{7, 100, 200} && !lost));
    EXPECT_EQ(gst_analytics_relation_meta_get_relation(meta, 0, 1), GST_ANALYTICS_REL_TYPE_CONTAIN);
    EXPECT_EQ(gst_analytics_relation_meta_get_relation(meta, 0, 2),
              GST_ANALYTICS_REL_TYPE_RELATE_TO);
    EXPECT_EQ(gst_analytics_relation_meta_get_relation(meta, 1, 0), GST_ANALYTICS_REL_TYPE_NONE);
    EXPECT_EQ(gst_buffer_get_n_meta(buffer_in(sample), GST_VIDEO_REGION_OF_INTEREST_META_API_TYPE),
              1);
  }
}

ELEMENT_TEST(a_library_consumer_reads_detections_as_regions_and_the_cameras_time) {
  const Frame frame = library_frame_with([](GstBuffer* buffer) {
    add_tracked_person(buffer);
    gst_buffer_add_reference_timestamp_meta(
        buffer, Ref(gst_caps_new_empty_simple("timestamp/x-ntp")).get(), 1234, 0);
  });
  EXPECT(frame.metadata().empty());
  EXPECT((frame.regions() == std::vector<Region>{{"person", 1, 2, 30, 40, 0.75, 7}}));
  const std::vector<ReferenceTime> times = frame.reference_times();
  EXPECT(times.size() == 1 && times[0].reference == "timestamp/x-ntp" && times[0].time_ns == 1234);
}

ELEMENT_TEST(host_the_applications_bytes_arrive_beside_another_field_at_any_size) {
  for (const size_t size : {1, 255, 256, 100'000}) {
    const std::vector sent(size, std::byte{0xab});
    const auto add = [&](GstBuffer* buffer) {
      const Ref bytes(gst_buffer_new_memdup(sent.data(), sent.size()));
      gst_structure_set(gst_buffer_add_custom_meta(buffer, "CudaRingMeta")->structure, "bytes",
                        GST_TYPE_BUFFER, bytes.get(), "version", G_TYPE_INT, 3, nullptr);
    };
    for (const Ref<GstSample>& sample : through_both_kinds(add)) {
      const GstStructure* const fields =
          gst_buffer_get_custom_meta(buffer_in(sample), "CudaRingMeta")->structure;
      EXPECT_EQ(gst_buffer_get_size(gst_value_get_buffer(gst_structure_get_value(fields, "bytes"))),
                size);
      EXPECT_EQ(g_value_get_int(gst_structure_get_value(fields, "version")), 3);
    }
    EXPECT(library_frame_with(add).metadata() == sent);
  }
}

ELEMENT_TEST(host_what_an_element_adds_to_a_regions_parameter_is_kept) {
  const auto add = [](GstBuffer* buffer) {
    add_tracked_person(buffer);
    gst_video_region_of_interest_meta_add_param(
        gst_buffer_add_video_region_of_interest_meta(buffer, "person", 1, 2, 30, 40),
        gst_structure_new_from_string("detection, track_id=(int)9, label_id=(int)5"));
  };
  EXPECT((library_frame_with(add).regions() ==
          std::vector<Region>{{"person", 1, 2, 30, 40, 0.75, 9}}));
  for (const Ref<GstSample>& sample : through_both_kinds(add)) {
    const GstStructure* const fields = gst_video_region_of_interest_meta_get_param(
        gst_buffer_get_video_region_of_interest_meta_id(buffer_in(sample), 0), "detection");
    EXPECT_EQ(g_value_get_int(gst_structure_get_value(fields, "label_id")), 5);
    EXPECT_EQ(g_value_get_uint64(gst_structure_get_value(fields, "track_id")), 9);
  }
}

ELEMENT_TEST(host_the_source_stops_making_quarks_for_labels_that_never_repeat) {
  const Ring ring;
  const Pipeline consumer(ring.to_app());
  Producer producer({.address = ring.address, .memory = memory()});
  EXPECT(producer.wait_for_consumers(1, patience) == Status::ok);
  std::vector<Region> regions(1000);
  Ref<GstSample> last;
  for (int number = 0; number < 34'000;) {
    for (Region& region : regions) region.label = "car " + std::to_string(number++);
    producer.publish(*producer.acquire(make_layout("RGB", 8, 8, memory())),
                     {.metadata = with_regions({}, regions)});
    last = consumer.pull();
  }
  EXPECT(g_quark_try_string("car 30000") != 0 && g_quark_try_string("car 33000") == 0);
  const auto* const first = gst_buffer_get_video_region_of_interest_meta_id(buffer_in(last), 0);
  ck_assert_str_eq(g_quark_to_string(first->roi_type), "cudaring-label-0");
  const GValue* const labels = gst_structure_get_value(
      gst_buffer_get_custom_meta(buffer_in(last), "CudaRingLabelsMeta")->structure, "labels");
  ck_assert_str_eq(g_value_get_string(gst_value_array_get_value(labels, 0)), "car 33000");
}

ELEMENT_TEST(a_buffer_with_many_regions_is_used_again_and_keeps_nothing_of_its_last_frame) {
  const Ring ring;
  const Pipeline consumer(ring.to_app() + " enable-last-sample=false");
  Producer producer({.address = ring.address, .memory = memory()});
  EXPECT(producer.wait_for_consumers(1, patience) == Status::ok);
  const GQuark mark = g_quark_from_static_string("seen-before");
  int seen_before = 0;
  for (uint64_t number = 0; number < 6; ++number) {
    std::vector<Region> regions(1200 - number, {"car", 1, 2, 3, 4});
    regions[number].track_id = number;
    producer.publish(*producer.acquire(make_layout("RGB", 8, 8, memory())),
                     {.metadata = with_regions({}, regions)});
    const Ref<GstSample> sample = consumer.pull();
    GstBuffer* const buffer = buffer_in(sample);
    EXPECT(gst_buffer_n_memory(buffer) == 1 && gst_buffer_get_video_meta(buffer));
    EXPECT_EQ(gst_buffer_get_n_meta(buffer, GST_VIDEO_REGION_OF_INTEREST_META_API_TYPE),
              regions.size());
    GstAnalyticsRelationMeta* const meta = gst_buffer_get_analytics_relation_meta(buffer);
    EXPECT_EQ(gst_analytics_relation_get_length(meta), regions.size() + 1);
    for (guint part = 0; part < 6; ++part)
      EXPECT_EQ(gst_analytics_relation_meta_get_relation(meta, part, part + 1) != 0,
                part == number);
    seen_before += gst_mini_object_get_qdata(GST_MINI_OBJECT_CAST(buffer), mark) ? 1 : 0;
    gst_mini_object_set_qdata(GST_MINI_OBJECT_CAST(buffer), mark, buffer, nullptr);
  }
  EXPECT(seen_before > 0);
}

ELEMENT_TEST(past_4096_parts_track_ids_are_in_the_regions_of_interest_alone) {
  const Ring ring;
  const Pipeline consumer(ring.to_app());
  Producer producer({.address = ring.address, .memory = memory()});
  EXPECT(producer.wait_for_consumers(1, patience) == Status::ok);
  for (const auto& [count, parts] : {std::pair<size_t, size_t>(2048, 4096), {2049, 2049}}) {
    const std::vector<Region> regions(count, {"car", 1, 2, 3, 4, 0.5, 7});
    producer.publish(*producer.acquire(make_layout("RGB", 8, 8, memory())),
                     {.metadata = with_regions({}, regions)});
    const Ref<GstSample> sample = consumer.pull();
    GstBuffer* const buffer = buffer_in(sample);
    EXPECT_EQ(gst_analytics_relation_get_length(gst_buffer_get_analytics_relation_meta(buffer)),
              parts);
    guint64 id = 0;
    gst_structure_get_uint64(
        gst_video_region_of_interest_meta_get_param(
            gst_buffer_get_video_region_of_interest_meta_id(buffer, 0), "detection"),
        "track_id", &id);
    EXPECT_EQ(id, 7);
  }
  consumer.wait_for(GST_MESSAGE_WARNING, "too many regions and tracks");
}

ELEMENT_TEST(sei_afd_bar_and_ancillary_metas_arrive) {
  const auto add = [](GstBuffer* buffer) {
    guint8 uuid[16] = {9};
    guint8 text[] = "hi";
    gst_buffer_add_video_sei_user_data_unregistered_meta(buffer, uuid, text, sizeof text);
    gst_buffer_add_video_afd_meta(buffer, 1, GST_VIDEO_AFD_SPEC_ATSC_A53,
                                  GST_VIDEO_AFD_14_9_TOP_ALIGNED);
    gst_buffer_add_video_bar_meta(buffer, 0, TRUE, 10, 20);
    GstAncillaryMeta* const packet = gst_buffer_add_ancillary_meta(buffer);
    const guint16 words[] = {0x101, 0x202};
    std::tie(packet->line, packet->DID, packet->data_count) = std::tuple(9, 0x161, 0x102);
    packet->data = static_cast<guint16*>(g_memdup2(words, sizeof words));
  };
  for (const Ref<GstSample>& sample : through_both_kinds(add)) {
    GstBuffer* const got = buffer_in(sample);
    const auto* const sei = gst_buffer_get_video_sei_user_data_unregistered_meta(got);
    EXPECT(sei && sei->uuid[0] == 9 && sei->size == 3 && sei->data[1] == 'i');
    const auto* const afd = gst_buffer_get_video_afd_meta(got);
    EXPECT(afd && afd->field == 1 && afd->afd == GST_VIDEO_AFD_14_9_TOP_ALIGNED);
    const auto* const bar = gst_buffer_get_video_bar_meta(got);
    EXPECT(bar && bar->is_letterbox && bar->bar_data1 == 10 && bar->bar_data2 == 20);
    const auto* const packet =
        reinterpret_cast<GstAncillaryMeta*>(gst_buffer_get_meta(got, GST_ANCILLARY_META_API_TYPE));
    EXPECT(packet && packet->line == 9 && packet->DID == 0x161 && packet->data[1] == 0x202);
  }
}

ELEMENT_TEST(a_million_bytes_in_a_custom_meta_fit) {
  gst_meta_register_custom_simple("MaskMeta");
  const std::string mask(1'000'000, 'm');
  const auto add = [&](GstBuffer* buffer) {
    const Ref bytes(gst_buffer_new_memdup(mask.data(), mask.size()));
    gst_structure_set(gst_buffer_add_custom_meta(buffer, "MaskMeta")->structure, "mask",
                      GST_TYPE_BUFFER, bytes.get(), "count", G_TYPE_INT, 3, nullptr);
  };
  for (const Ref<GstSample>& sample : through_both_kinds(add)) {
    const GstStructure* const fields =
        gst_buffer_get_custom_meta(buffer_in(sample), "MaskMeta")->structure;
    GstBuffer* const bytes = gst_value_get_buffer(gst_structure_get_value(fields, "mask"));
    EXPECT_EQ(gst_buffer_memcmp(bytes, 0, mask.data(), mask.size()), 0);
    EXPECT_EQ(g_value_get_int(gst_structure_get_value(fields, "count")), 3);
  }
}

}  // namespace cudaring::test
