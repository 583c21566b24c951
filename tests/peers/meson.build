foreach name : ['producer', 'consumer']
  executable(
    name,
    name + '.cpp',
    include_directories: [test_include, lib_private_include],
    dependencies: [cudaring_dep, kernels_dep, cuda_headers],
    override_options: test_options,
  )
endforeach
