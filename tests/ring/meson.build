executable(
  'ring-tests',
  'delivery_test.cpp',
  'format_test.cpp',
  'gpu_order_test.cpp',
  'ledger_test.cpp',
  'limits_test.cpp',
  'nap_test.cpp',
  'rig.cpp',
  cpp_pch: standard_headers_unless_unity,
  link_with: probes,
  dependencies: [cudaring_internals_dep, doctest_main_dep, kernels_dep],
  override_options: test_options,
)
