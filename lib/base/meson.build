# Small helpers that any part of the project may use. They need only the public headers.
base_headers_dep = declare_dependency(
  include_directories: [lib_public_include, lib_private_include],
  dependencies: fmt_headers,
)
base_objects = static_library(
  'cudaring-base',
  'envelope.cpp', 'fail.cpp',
  '../batch/colorimetry.cpp', '../packets/nal_units.cpp',  # The command uses these too.
  include_directories: [lib_private_include, project_include],
  dependencies: base_headers_dep,
  kwargs: part_options,
).extract_all_objects(recursive: false)
