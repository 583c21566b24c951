executable(
  'camera-tests',
  'bitstream_test.cpp',
  'cores_test.cpp',
  'location_test.cpp',
  'time_test.cpp',
  '../elements/names/stand_in_can_run.cpp',
  link_with: plugin_core,
  dependencies: [plugin_deps, doctest_main_dep],
  override_options: test_options,
)

shared_module(
  'gststandindecoder',
  'stand_in_decoder.cpp',
  cpp_args: '-DGST_LIBDIR="@0@"'.format(gst_libdir),
  dependencies: [gst_deps, system_libraries],
  override_options: test_options,
)
