shared_module('gstnvcodec', 'stand_in.cpp', dependencies: gst_deps[0])
shared_module(
  'gstcudaring',
  'stand_in_can_run.cpp',
  link_whole: plugin_core,
  dependencies: plugin_deps,
)
executable('make-elements', 'make_elements.cpp', dependencies: gst_deps[0])
