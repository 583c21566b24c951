# runner.py builds these with clang. They are named here so that the linter knows their flags.
static_library(
  'fuzz-targets',
  'entry_fuzzer.cpp',
  'message_fuzzer.cpp',
  'page_fuzzer.cpp',
  include_directories: [test_include, lib_public_include, lib_private_include],
  build_by_default: false,
)
