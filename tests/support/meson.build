probes = static_library('probes', 'probes.cpp', dependencies: base_headers_dep, pic: true)

# It has the real library's soname, so a test preloads it in that one's place.
shared_library(
  'cudaring',
  link_whole: [cudaring_core, probes],
  link_args: cudaring_link_args,
  dependencies: system_libraries,
  soversion: cudaring_soversion,
)

doctest_main_dep = declare_dependency(
  link_with: static_library(
    'doctest-main',
    'doctest_main.cpp',
    dependencies: doctest,
    override_options: test_options,
  ),
  include_directories: test_include,
  dependencies: doctest,
)
