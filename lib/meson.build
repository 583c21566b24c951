# Everything but the probes, which the tests replace. See probe.hpp in base/.
cudaring_core = static_library(
  'cudaring-core',
  'base/common.cpp',
  'base/layout.cpp',
  'base/results.cpp',
  'base/tensor.cpp',
  'batch/batch.cpp',
  'batch/batcher.cpp',
  'batch/buffer_pool.cpp',
  'batch/colorimetry.cpp',
  'batch/converter.cpp',
  'batch/followed_ring.cpp',
  'batch/ring_set.cpp',
  'batch/rows.cpp',
  'c/api.cpp',
  'c/batch_api.cpp',
  'c/packets_api.cpp',
  'c/results_api.cpp',
  'c/tensor_api.cpp',
  'consumer/connection.cpp',
  'consumer/consumer.cpp',
  'consumer/context.cpp',
  'consumer/copier.cpp',
  'consumer/frame.cpp',
  'consumer/frame_importer.cpp',
  'consumer/reader.cpp',
  'consumer/slot_inbox.cpp',
  'consumer/stream_freer.cpp',
  'consumer/timeline_reader.cpp',
  'cuda/survey.cpp',
  'memory/block.cpp',
  'memory/cuda.cpp',
  'memory/host.cpp',
  'os/address.cpp',
  'os/endpoint.cpp',
  'os/fd.cpp',
  'os/file_watch.cpp',
  'os/listener.cpp',
  'os/shared_memory.cpp',
  'os/socket.cpp',
  'os/wait.cpp',
  'packets/classifier.cpp',
  'packets/connection.cpp',
  'packets/consumer.cpp',
  'packets/history.cpp',
  'packets/log_reader.cpp',
  'packets/log_writer.cpp',
  'packets/nal_units.cpp',
  'packets/options.cpp',
  'packets/peer.cpp',
  'packets/producer.cpp',
  'packets/producer_state.cpp',
  'packets/publisher.cpp',
  'packets/reader.cpp',
  'packets/rising_times.cpp',
  'producer/admission.cpp',
  'producer/backend.cpp',
  'producer/consumer_set.cpp',
  'producer/housekeeper.cpp',
  'producer/producer.cpp',
  'producer/producer_state.cpp',
  'producer/publisher.cpp',
  'producer/slot_pool.cpp',
  'producer/slot_sender.cpp',
  'ring/control/acceptor.cpp',
  'ring/control/connection_thread.cpp',
  'ring/control/control_thread.cpp',
  'ring/control/departure.cpp',
  'ring/control/descriptor_sender.cpp',
  'ring/control/dialer.cpp',
  'ring/control/doorbells.cpp',
  'ring/control/handshake.cpp',
  'ring/control/invitation.cpp',
  'ring/control/pacer.cpp',
  'ring/control/producer_base.cpp',
  'ring/control/producer_socket.cpp',
  'ring/control/reader_base.cpp',
  'ring/control/reader_wait.cpp',
  'ring/entries.cpp',
  'ring/ledger.cpp',
  'ring/messages.cpp',
  'ring/offer_queue.cpp',
  'ring/options.cpp',
  'ring/stats.cpp',
  'sync/completions.cpp',
  'sync/fence.cpp',
  'sync/signaller.cpp',
  'sync/timeline.cpp',
  'sync/waiter.cpp',
  objects: [base_objects, driver_objects, preprocess_objects],
  include_directories: [lib_private_include, project_include],
  dependencies: driver_headers_dep,
  cpp_pch: standard_headers,
  cpp_args: '-DCUDARING_VERSION="@0@"'.format(meson.project_version()),
  kwargs: part_options,
)

cudaring_soversion = '1'
cudaring_link_args = ['-Wl,--version-script=' + meson.current_source_dir() / 'exports.map']

# Shared, except in a wheel.
cudaring_library = library(
  'cudaring',
  'base/probe.cpp',
  link_whole: cudaring_core,
  link_args: cudaring_link_args,
  link_depends: 'exports.map',
  dependencies: [base_headers_dep, system_libraries],
  gnu_symbol_visibility: 'inlineshidden',
  override_options: frame_path_options,
  soversion: cudaring_soversion,
  version: cudaring_soversion + '.0.0',
  install: true,
)

product += cudaring_library

# The public API: all that the plugin, the tools and the examples see.
cudaring_dep = declare_dependency(
  link_with: cudaring_library,
  include_directories: lib_public_include,
)

# The internals, for tests of them. The user supplies the probes.
cudaring_internals_dep = declare_dependency(
  link_with: cudaring_core,
  include_directories: lib_private_include,
  dependencies: driver_headers_dep,
)

install_subdir('include/cudaring', install_dir: get_option('includedir'))
import('pkgconfig').generate(
  cudaring_library,
  description: 'Shares CUDA video frames between processes',
)
if get_option('default_library') != 'static'
  subdir('cmake')
endif
