product += executable(
  'cudaring',
  'check.cpp',
  'doctor.cpp',
  'json.cpp',
  'main.cpp',
  'top.cpp',
  'trial.cpp',
  dependencies: [
    cudaring_dep,
    dependency('CLI11', version: '>= 2.1', include_type: 'system'),
    dependency('nlohmann_json', include_type: 'system'),
    fmt_headers,
    system_libraries,
  ],
  override_options: ['optimization=0'],  # It has no hot path, and those two take long to optimize.
  install: true,
  install_rpath: '$ORIGIN' / fs.relative_to(
    get_option('prefix') / get_option('libdir'),
    get_option('prefix') / get_option('bindir'),
  ),
)
