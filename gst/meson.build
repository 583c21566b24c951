gst_cpp_args = ['-DGST_USE_UNSTABLE_API', '-DCUDARING_VERSION="@0@"'.format(meson.project_version())]

# Headers are included as "gst/common/...", from the root.
plugin_deps = declare_dependency(
  compile_args: gst_cpp_args,
  dependencies: [gst_deps, cuda_headers, cudaring_dep, kernels_dep],
)

# All but the one function that the tests replace. See names/forecast.hpp.
plugin_core = static_library(
  'gstcudaring-core',
  'common/errors.cpp',
  'common/event_log.cpp',
  'common/gpu.cpp',
  'common/loan.cpp',
  'common/metas.cpp',
  'common/peer_text.cpp',
  'common/properties.cpp',
  'common/records.cpp',
  'common/video.cpp',
  'names/forecast.cpp',
  'names/names.cpp',
  'plugin.cpp',
  'sink/eos_listener.cpp',
  'sink/outlet.cpp',
  'sink/schedule.cpp',
  'sink/sink.cpp',
  'sink/slot_pool.cpp',
  'source/feed.cpp',
  'source/inlet.cpp',
  'source/restamper.cpp',
  'source/source.cpp',
  'source/uri.cpp',
  'test/tally.cpp',
  'test/test_sink.cpp',
  'test/test_source.cpp',
  cpp_pch: standard_headers,
  dependencies: plugin_deps,
  gnu_symbol_visibility: 'inlineshidden',
  override_options: frame_path_options + ['unity=off'],  # The elements' files share local names.
  pic: true,
)

# Installed, it has to find the library, and a GStreamer that is not the system's.
plugin_rpath = ['$ORIGIN/..']
gst_libdir = gst_deps[0].get_variable('libdir')
if not gst_libdir.startswith('/usr/lib')
  plugin_rpath += gst_libdir
endif

product += shared_module(
  'gstcudaring',
  'names/nvcodec_can_run.cpp',
  link_whole: plugin_core,
  dependencies: plugin_deps,
  gnu_symbol_visibility: 'inlineshidden',
  override_options: frame_path_options,
  install: true,
  install_dir: get_option('libdir') / 'gstreamer-1.0',
  install_rpath: ':'.join(plugin_rpath),
)
