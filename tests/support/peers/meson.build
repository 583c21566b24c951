executable(
  'peer',
  'consumer.cpp',
  'main.cpp',
  'packet_consumer.cpp',
  'packet_producer.cpp',
  'producer.cpp',
  'relay.cpp',
  include_directories: test_include,
  dependencies: [cudaring_dep, kernels_dep],
  override_options: test_options,
)
