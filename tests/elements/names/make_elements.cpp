// Makes the elements that are named, in that order, and prints the type of each. An argument that
// starts with "!" is a command, which is run before the registry is updated.
#include <gst/gst.h>

int main(int argc, char** argv) {
  gst_init(&argc, &argv);
  for (int i = 1; i < argc; ++i) {
    if (argv[i][0] == '!') {
      if (!g_spawn_command_line_sync(argv[i] + 1, nullptr, nullptr, nullptr, nullptr)) return 1;
      gst_update_registry();
      continue;
    }
    GstElement* const element = gst_element_factory_make(argv[i], nullptr);
    g_print("%s=%s\n", argv[i], element ? G_OBJECT_TYPE_NAME(element) : "");
    if (element) gst_object_unref(gst_object_ref_sink(element));
  }
  return 0;
}
