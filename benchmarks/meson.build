# Unlike the tests, these keep the build's optimization: their own time is part of each result.
bench_dep = declare_dependency(
  link_with: static_library(
    'bench-common',
    'ends.cpp',
    'payload.cpp',
    'worker.cpp',
    dependencies: kernels_dep,
  ),
  dependencies: kernels_dep,
)

alias_target(
  'bench-programs',
  executable(
    'driver',
    'driver.cpp',
    cpp_args: gst_cpp_args,
    dependencies: [
      bench_dep,
      cudaring_dep,
      gst_deps,
      dependency('gstreamer-allocators-1.0', include_type: 'system'),
    ],
  ),
  executable(
    'decode',
    'decode.cpp',
    include_directories: project_include,
    dependencies: [cudaring_dep, driver_dep, gst_deps],
  ),
  executable(
    'overlay',
    'overlay.cpp',
    cpp_args: gst_cpp_args,
    dependencies: [cudaring_dep, gst_deps, kernels_dep],
  ),
  executable(
    'floor',
    'floor.cpp',
    link_with: probes,
    dependencies: [bench_dep, cudaring_internals_dep],
  ),
  shared_module(
    'call-counter',
    'call_counter.cpp',
    dependencies: cuda_headers,
    override_options: ['b_sanitize=none'],
  ),
)
