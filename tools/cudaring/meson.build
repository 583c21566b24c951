product += executable(
  'cudaring',
  'check.cpp',
  'doctor.cpp',
  'main.cpp',
  'top.cpp',
  'trial.cpp',
  dependencies: [cudaring_dep, system_libraries],
  install: true,
  install_rpath: '$ORIGIN' / fs.relative_to(
    get_option('prefix') / get_option('libdir'),
    get_option('prefix') / get_option('bindir'),
  ),
)
