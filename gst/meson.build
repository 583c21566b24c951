gst_cpp_args = ['-DGST_USE_UNSTABLE_API', '-DCUDARING_VERSION="@0@"'.format(meson.project_version())]

# Headers are included as "gst/sink/...", from the root.
plugin_deps = declare_dependency(
  compile_args: gst_cpp_args,
  dependencies: [gst_deps, cuda_headers, cudaring_dep, kernels_dep],
)

# All but the one function that the tests replace. See names/nvcodec_detection.hpp.
plugin_core = static_library(
  'gstcudaring-core',
  'camera/camera.cpp',
  'camera/connection.cpp',
  'camera/credentials.cpp',
  'camera/decoders.cpp',
  'camera/streams.cpp',
  'camera/supervisor.cpp',
  'devices/device_provider.cpp',
  'gobject/errors.cpp',
  'gobject/properties.cpp',
  'memory/cuda_context.cpp',
  'memory/slot_memory.cpp',
  'memory/video_layout.cpp',
  'metadata/analytics.cpp',
  'metadata/caps.cpp',
  'metadata/custom_metas.cpp',
  'metadata/event_log.cpp',
  'metadata/labels.cpp',
  'metadata/metas.cpp',
  'metadata/peer_text.cpp',
  'metadata/plain_metas.cpp',
  'metadata/references.cpp',
  'metadata/regions.cpp',
  'names/names.cpp',
  'names/nvcodec_detection.cpp',
  'packets/packet_caps.cpp',
  'packets/packet_sink.cpp',
  'packets/packet_source.cpp',
  'packets/packet_stream.cpp',
  'packets/presentation_clock.cpp',
  'packets/shared_timeline.cpp',
  'pattern/tally.cpp',
  'pattern/test_sink.cpp',
  'pattern/test_source.cpp',
  'plugin.cpp',
  'sink/buffer_describer.cpp',
  'sink/buffer_publisher.cpp',
  'sink/eos_listener.cpp',
  'sink/pipeline_errors.cpp',
  'sink/schedule.cpp',
  'sink/sink.cpp',
  'sink/slot_buffer.cpp',
  'sink/slot_pool.cpp',
  'source/analytics_recycler.cpp',
  'source/buffer_factory.cpp',
  'source/delivery.cpp',
  'source/frame_memory.cpp',
  'source/restamper.cpp',
  'source/source.cpp',
  'source/source_stream.cpp',
  'source/uri.cpp',
  cpp_pch: standard_headers,
  dependencies: plugin_deps,
  gnu_symbol_visibility: 'inlineshidden',
  override_options: frame_path_options,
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
