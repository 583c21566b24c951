executable(
  'ring-tests',
  'delivery_test.cpp',
  'gpu_order_test.cpp',
  'rig.cpp',
  link_with: probes,
  dependencies: [cudaring_internals_dep, doctest_main_dep, kernels_dep],
  override_options: test_options,
)
