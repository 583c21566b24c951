# The package for CMake's find_package(cudaring).
cmake_dir = get_option('libdir') / 'cmake/cudaring'
foreach template : ['cudaring-config.cmake.in', 'cudaring-config-version.cmake.in']
  configure_file(
    input: template,
    output: '@BASENAME@',
    format: 'cmake@',
    configuration: {
      'version': meson.project_version(),
      'soname': 'libcudaring.so.' + cudaring_soversion,
      'to_includedir': fs.relative_to(
        get_option('prefix') / get_option('includedir'),
        get_option('prefix') / cmake_dir,
      ),
    },
    install_dir: cmake_dir,
    install_tag: 'devel',
  )
endforeach
