// Makes the elements that are named, in that order, and prints the type of each.
#include <gst/gst.h>

int main(int argc, char** argv) {
  gst_init(nullptr, nullptr);
  for (int i = 1; i < argc; ++i) {
    GstElement* const element = gst_element_factory_make(argv[i], nullptr);
    g_print("%s=%s\n", argv[i], element ? G_OBJECT_TYPE_NAME(element) : "");
    if (element) gst_object_unref(gst_object_ref_sink(element));
  }
  return 0;
}
