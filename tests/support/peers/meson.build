foreach name : ['producer', 'consumer']
  executable(
    name,
    name + '.cpp',
    include_directories: test_include,
    dependencies: [cudaring_dep, kernels_dep],
    override_options: test_options,
  )
endforeach
