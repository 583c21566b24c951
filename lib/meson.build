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
  'batch/converter.cpp',
  'batch/followed_ring.cpp',
  'batch/ring_set.cpp',
  'batch/rows.cpp',
  'batch/sources.cpp',
  '../bindings/c/api.cpp',
  '../bindings/c/batch_api.cpp',
  '../bindings/c/packets_api.cpp',
  '../bindings/c/regions_api.cpp',
  '../bindings/c/results_api.cpp',
  '../bindings/c/tensor_api.cpp',
  'frames/consumer/connection.cpp',
  'frames/consumer/consumer.cpp',
  'frames/consumer/copier.cpp',
  'frames/consumer/frame.cpp',
  'frames/consumer/frame_importer.cpp',
  'frames/consumer/pending_reads.cpp',
  'frames/consumer/reader.cpp',
  'frames/consumer/slot_inbox.cpp',
  'frames/consumer/stream_freer.cpp',
  'frames/consumer/timeline_reader.cpp',
  'cuda/survey.cpp',
  'frames/memory/block.cpp',
  'frames/memory/cuda.cpp',
  'frames/memory/host.cpp',
  'os/address.cpp',
  'os/endpoint.cpp',
  'os/fd.cpp',
  'os/file_watch.cpp',
  'os/folder_record.cpp',
  'os/fork_snapshot.cpp',
  'os/idle_cores.cpp',
  'os/listener.cpp',
  'os/shared_memory.cpp',
  'os/socket.cpp',
  'os/task.cpp',
  'os/tracked_memory.cpp',
  'os/trust.cpp',
  'os/wait.cpp',
  'packets/connection.cpp',
  'packets/consumer.cpp',
  'packets/history.cpp',
  'packets/log_reader.cpp',
  'packets/log_writer.cpp',
  'packets/peer.cpp',
  'packets/producer.cpp',
  'packets/producer_state.cpp',
  'packets/publisher.cpp',
  'packets/reader.cpp',
  'packets/rising_times.cpp',
  'packets/segment_pool.cpp',
  'regions/camera_ring.cpp',
  'regions/producer.cpp',
  'frames/producer/backend.cpp',
  'frames/producer/consumer_set.cpp',
  'frames/producer/producer.cpp',
  'frames/producer/producer_state.cpp',
  'frames/producer/publisher.cpp',
  'frames/producer/slot_pool.cpp',
  'frames/producer/slot_sender.cpp',
  'link/acceptor.cpp',
  'link/connection_task.cpp',
  'link/consumer_events.cpp',
  'link/descriptor_sender.cpp',
  'link/dialer.cpp',
  'link/doorbells.cpp',
  'link/reader_wait.cpp',
  'frames/entries.cpp',
  'frames/ledger.cpp',
  'link/field_table.cpp',
  'link/link.cpp',
  'link/messages.cpp',
  'link/writing_end.cpp',
  'frames/offer_queue.cpp',
  'frames/sync/completions.cpp',
  'frames/sync/fence.cpp',
  'frames/sync/signaller.cpp',
  'frames/sync/timeline.cpp',
  'frames/sync/waiter.cpp',
  objects: [base_objects, driver_objects, preprocess_objects],
  include_directories: [lib_private_include, project_include],
  dependencies: driver_headers_dep,
  cpp_args: '-DCUDARING_VERSION="@0@"'.format(meson.project_version()),
  kwargs: part_options,
)

cudaring_soversion = '2'
cudaring_link_args = [
  '-Wl,--version-script=' + meson.current_source_dir() / 'exports.map',
  '-Wl,-z,nodelete',  # Its threads exit a moment after the last ring is closed.
]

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
