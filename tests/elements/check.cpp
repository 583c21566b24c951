#include "elements/check.hpp"

#include "cudaring/layout.hpp"
#include "kernels/pattern/pattern.hpp"

namespace cudaring::test {
namespace {

std::vector<void (*)(TCase*)>& all_tests() {
  static std::vector<void (*)(TCase*)> tests;
  return tests;
}

std::string text_of(GstMessage* message) {
  const GstStructure* const structure = gst_message_get_structure(message);
  if (!structure) return "";
  const GValue* const error = gst_structure_get_value(structure, "gerror");
  if (error) return static_cast<const GError*>(g_value_get_boxed(error))->message;
  return gst::take_string(gst_structure_to_string(structure));
}

GstStructure* stats_of(GstElement* element) {
  GstStructure* stats = nullptr;
  const bool is_check = g_str_equal(GST_OBJECT_NAME(element), "check");
  g_object_get(element, is_check ? "test-stats" : "ring-stats", &stats, nullptr);
  return stats;
}

Layout layout_in(const GstVideoInfo& info) {
  Layout layout = make_layout(info.finfo->name, info.width, info.height, Memory::host);
  for (size_t i = 0; i < layout.planes.size(); ++i) {
    layout.planes[i].offset = info.offset[i];
    layout.planes[i].stride = info.stride[i];
  }
  return layout;
}

}  // namespace

bool add_test(void (*add)(TCase*)) {
  all_tests().push_back(add);
  return true;
}

Pipeline::Pipeline(const std::string& line, GstState state) {
  GError* error = nullptr;
  GstElement* const parsed = gst_parse_launch(line.c_str(), &error);
  fail_if(error != nullptr, "%s: %s", line.c_str(), error ? error->message : "");
  pipeline_ = Ref(GST_ELEMENT(gst_object_ref_sink(parsed)));
  set_state(state);
}

Pipeline::~Pipeline() {
  gst_element_set_state(get(), GST_STATE_NULL);
}

GstElement* Pipeline::operator[](const char* name) const {
  const Ref element(gst_bin_get_by_name(GST_BIN(get()), name));
  fail_unless(static_cast<bool>(element), "There is no %s", name);
  return element.get();
}

void Pipeline::set_state(GstState state) const {
  if (gst_element_set_state(get(), state) == GST_STATE_CHANGE_FAILURE) finish();
}

void Pipeline::play_with(const Ref<GstContext>& context) const {
  gst_element_set_context(get(), context.get());
  set_state(GST_STATE_PLAYING);
}

void Pipeline::settle() const {
  EXPECT_EQ(gst_element_get_state(get(), nullptr, nullptr, patience_ns), GST_STATE_CHANGE_SUCCESS);
}

void Pipeline::flush(const char* source) const {
  settle();
  EXPECT(gst_element_send_event((*this)[source], gst_event_new_flush_start()));
  EXPECT(gst_element_send_event((*this)[source], gst_event_new_flush_stop(FALSE)));
}

Ref<GstMessage> Pipeline::wait_for(GstMessageType type, const std::string& text) const {
  const auto types = static_cast<GstMessageType>(type | GST_MESSAGE_ERROR);
  while (true) {
    Ref message(gst_bus_timed_pop_filtered(GST_ELEMENT_BUS(get()), patience_ns, types));
    fail_unless(static_cast<bool>(message), "No %s \"%s\"", gst_message_type_get_name(type),
                text.c_str());
    const std::string said = text_of(message.get());
    if (message->type == type && said.find(text) != std::string::npos) return message;
    fail_if(message->type == GST_MESSAGE_ERROR, "%s: %s", GST_MESSAGE_SRC_NAME(message.get()),
            said.c_str());
  }
}

Ref<GstSample> Pipeline::try_pull() const {
  GstAppSink* const sink = GST_APP_SINK((*this)["out"]);
  Ref sample(gst_app_sink_try_pull_sample(sink, patience_ns));
  if (!sample) finish();
  return sample;
}

Ref<GstSample> Pipeline::pull() const {
  Ref<GstSample> sample = try_pull();
  EXPECT(sample);
  return sample;
}

std::vector<Ref<GstSample>> Pipeline::pull_all() const {
  std::vector<Ref<GstSample>> samples;
  while (Ref<GstSample> sample = try_pull()) samples.push_back(std::move(sample));
  return samples;
}

void Pipeline::push(Ref<GstBuffer> buffer) const {
  EXPECT_EQ(gst_app_src_push_buffer(GST_APP_SRC((*this)["in"]), buffer.release()), GST_FLOW_OK);
}

void Pipeline::end() const {
  gst_app_src_end_of_stream(GST_APP_SRC((*this)["in"]));
}

int64_t Pipeline::stat(const char* element, const char* field) const {
  g_autoptr(GstStructure) stats = stats_of((*this)[element]);
  g_auto(GValue) number = G_VALUE_INIT;
  EXPECT(g_value_transform(gst_structure_get_value(stats, field),
                           g_value_init(&number, G_TYPE_INT64)));
  return g_value_get_int64(&number);
}

std::string Pipeline::stats_text(const char* element) const {
  g_autoptr(GstStructure) stats = stats_of((*this)[element]);
  return gst::take_string(gst_structure_serialize_full(stats, GST_SERIALIZE_FLAG_NONE));
}

std::string Ring::sink(const std::string& options) const {
  return " cudaringsink name=sink sync=false wait-for-consumers=1 address=" + address +
         (on_gpu() ? " memory=cuda " : " memory=host ") + options;
}

std::string Ring::source(const std::string& options) const {
  return " cudaringsrc name=source delivery=lossless connection-timeout=0 address=" + address +
         " " + options;
}

std::string Ring::to_app(const std::string& options) const {
  return source(options) +
         " ! appsink name=out sync=false enable-last-sample=false wait-on-eos=false";
}

std::string Ring::to_check(const std::string& options) const {
  return source(options) + " ! cudaringtestsink name=check silent=true";
}

std::string Ring::from_pattern(const std::string& source_options, const std::string& sink_options,
                               const std::string& fields) const {
  return "cudaringtestsrc " + source_options + " ! capsfilter name=filter caps=\"" + video(fields) +
         "\" !" + sink(sink_options);
}

std::string Ring::from_app(const std::string& sink_options, const std::string& fields) const {
  return "appsrc name=in format=time caps=\"video/x-raw," + fields + "\" !" + sink(sink_options);
}

std::string video(const std::string& fields) {
  return (on_gpu() ? cuda_video : "video/x-raw") + "," + fields;
}

GstVideoInfo info_of(const std::string& fields) {
  GstVideoInfo info;
  EXPECT(gst_video_info_from_caps(
      &info, Ref(gst_caps_from_string(("video/x-raw," + fields).c_str())).get()));
  return info;
}

Ref<GstBuffer> pattern_buffer(uint64_t number, const GstVideoInfo& info) {
  auto* const pixels = static_cast<std::byte*>(g_malloc0(info.size));
  kernels::cpu_pattern()->fill(pixels, layout_in(info), number, nullptr);
  Ref buffer(gst_buffer_new_wrapped(pixels, info.size));
  buffer->offset = number;
  buffer->duration = 20 * GST_MSECOND;
  buffer->pts = number * buffer->duration;
  return buffer;
}

bool has_pattern(const Ref<GstSample>& sample, bool use_meta) {
  GstBuffer* const buffer = buffer_in(sample);
  GstVideoInfo info;
  EXPECT(gst_video_info_from_caps(&info, gst_sample_get_caps(sample.get())));
  if (const GstVideoMeta* const meta = gst_buffer_get_video_meta(buffer); meta && use_meta) {
    std::copy_n(meta->offset, GST_VIDEO_MAX_PLANES, info.offset);
    std::copy_n(meta->stride, GST_VIDEO_MAX_PLANES, info.stride);
  }
  GstMapInfo map;
  EXPECT(gst_buffer_map(buffer, &map, GST_MAP_READ));
  const auto pattern = kernels::cpu_pattern();
  pattern->verify(0, reinterpret_cast<std::byte*>(map.data), layout_in(info), buffer->offset,
                  nullptr);
  gst_buffer_unmap(buffer, &map);
  return !pattern->torn(0);
}

void let_pass(const Pipeline& consumer, GstClockTime time) {
  const auto now = [&] { return gst_element_get_current_running_time(consumer["source"]); };
  EXPECT(eventually([&] { return GST_CLOCK_TIME_IS_VALID(now()); }));
  const GstClockTime until = now() + time;
  EXPECT(eventually([&] { return now() > until; }));
}

GstClockTime running_time(const Ref<GstSample>& sample) {
  return gst_segment_to_running_time(gst_sample_get_segment(sample.get()), GST_FORMAT_TIME,
                                     buffer_in(sample)->pts);
}

void watch(GstElement* element, const char* pad, int types,
           std::function<void(GstPadProbeInfo*)> visit) {
  using Visit = decltype(visit);
  gst_pad_add_probe(
      Ref(gst_element_get_static_pad(element, pad)).get(), static_cast<GstPadProbeType>(types),
      [](GstPad*, GstPadProbeInfo* info, gpointer data) {
        (*static_cast<Visit*>(data))(info);
        return GST_PAD_PROBE_OK;
      },
      new Visit(std::move(visit)), [](gpointer data) { delete static_cast<Visit*>(data); });
}

Ref<GstContext> application_context() {
  if (!on_gpu()) return Ref(gst_context_new("none", TRUE));
  EXPECT(gst_cuda_load_library());
  gst_cuda_memory_init_once();
  return Ref(gst_context_new_cuda_context(Ref(gst_cuda_context_new(0)).get()));
}

}  // namespace cudaring::test

int main(int argc, char** argv) {
  gst_check_init(&argc, &argv);
  Suite* const suite = suite_create("elements");
  TCase* const tests = tcase_create("elements");
  suite_add_tcase(suite, tests);
  for (const auto add : cudaring::test::all_tests()) add(tests);
  return gst_check_run_suite(suite, "elements", __FILE__);
}
