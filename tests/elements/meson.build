executable(
  'element-tests',
  'camera_test.cpp',
  'check.cpp',
  'frames_test.cpp',
  'recording_test.cpp',
  'survival_test.cpp',
  'metadata_test.cpp',
  'neighbours_test.cpp',
  'overlay_test.cpp',
  'packets_test.cpp',
  'pool_test.cpp',
  'regions_test.cpp',
  'results_test.cpp',
  'states_test.cpp',
  'time_test.cpp',
  cpp_args: '-Wno-sign-compare',  # GST_SECOND and its kin are signed.
  include_directories: test_include,
  dependencies: [
    plugin_deps,
    dependency('gstreamer-app-1.0', include_type: 'system'),
    dependency('gstreamer-check-1.0', include_type: 'system'),
  ],
  override_options: test_options,
)

subdir('names')
