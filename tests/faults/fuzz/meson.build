# runner.py builds these with clang. They are named here so that the linter knows their flags.
static_library(
  'fuzz-targets',
  'entry_fuzzer.cpp',
  'message_fuzzer.cpp',
  'packet_fuzzer.cpp',
  'page_fuzzer.cpp',
  include_directories: [test_include, lib_private_include],
  dependencies: base_headers_dep,
  override_options: ['unity=off'],
  build_by_default: false,
)
if have_gstreamer
  static_library(
    'fuzz-element-targets',
    'element_fuzzer.cpp',
    include_directories: test_include,
    dependencies: plugin_deps,
    build_by_default: false,
  )
endif
