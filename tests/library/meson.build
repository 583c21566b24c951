executable(
  'library-tests',
  'accounting_test.cpp',
  'address_test.cpp',
  'batch_test.cpp',
  'capture_test.cpp',
  'delivery_test.cpp',
  'demand_test.cpp',
  'fields_test.cpp',
  'format_test.cpp',
  'gpu_order_test.cpp',
  'join_test.cpp',
  'kernel_code_test.cpp',
  'ledger_test.cpp',
  'limits_test.cpp',
  'nap_test.cpp',
  'packet_parts_test.cpp',
  'packets_test.cpp',
  'region_timeline_test.cpp',
  'rig.cpp',
  'room_test.cpp',
  'segments_test.cpp',
  'tensor_test.cpp',
  'threads_test.cpp',
  link_with: probes,
  dependencies: [cudaring_internals_dep, doctest_main_dep, kernels_dep],
  gnu_symbol_visibility: 'inlineshidden',
  override_options: test_options,
)

add_languages('c', native: false)

# Strict C99, since that is what the header promises.
executable(
  'c-api-test',
  'c_api_test.c',
  c_args: '-pedantic-errors',
  dependencies: cudaring_dep,
  override_options: test_options + ['c_std=c99'],
)
