# Only fmt's headers are used, so that nothing depends on it at run time. They are the system's, or
# else those of the wheel that pyproject.toml asks for.
fmt = dependency('fmt', version: '>= 10', method: 'pkg-config', required: false)
if fmt.found()
  fmt_include = fmt.get_variable('includedir')
else
  fmt_folder = run_command(
    build_python,
    '-c', 'import importlib.metadata as m; print(m.distribution("cmeel-fmt").locate_file("cmeel.prefix"))',
    check: false,
  ).stdout().strip()
  if fmt_folder == ''
    error('This needs fmt 10 or later. Install libfmt-dev, or run `pip install cmeel-fmt`.')
  endif
  fmt_include = fmt_folder / 'include'
endif
# Not `fmt` itself, which cudaring.pc would then require.
fmt_headers = declare_dependency(compile_args: '-isystem' + fmt_include)

# It is left out of link-time optimization, which would compile it again for each program.
fmt_dep = declare_dependency(
  link_with: static_library(
    'cudaring-fmt',
    'fmt.cpp',
    dependencies: fmt_headers,
    gnu_symbol_visibility: 'hidden',
    pic: true,
  ),
  dependencies: fmt_headers,
)

# Small helpers that any part of the project may use. They need only the public headers.
base_headers_dep = declare_dependency(
  include_directories: [lib_public_include, lib_private_include],
  dependencies: fmt_dep,
)
base_objects = static_library(
  'cudaring-base',
  'envelope.cpp', 'fail.cpp', 'region_timeline.cpp',
  # The command uses these too.
  '../batch/colorimetry.cpp', '../packets/classifier.cpp', '../packets/nal_units.cpp',
  include_directories: [lib_private_include, project_include],
  dependencies: base_headers_dep,
  kwargs: part_options,
).extract_all_objects(recursive: false)
