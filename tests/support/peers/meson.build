foreach name : ['producer', 'consumer', 'relay', 'packet_producer', 'packet_consumer']
  executable(
    name,
    name + '.cpp',
    include_directories: test_include,
    dependencies: [cudaring_dep, kernels_dep],
    override_options: test_options,
  )
endforeach
