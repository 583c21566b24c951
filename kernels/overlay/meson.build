# cudaringoverlay's kernel and its CPU twin, which are part of the plugin.
overlay_code = custom_target(
  input: 'overlay.cu',
  output: 'overlay_code.h',
  depend_files: 'shapes.hpp',
  command: compile_kernel,
)
generated += overlay_code

painter_dep = declare_dependency(
  link_with: static_library(
    'cudaring-painter',
    'cpu_painter.cpp',
    'gpu_painter.cpp',
    overlay_code,
    include_directories: project_include,
    override_options: ['optimization=3'],  # It works sample by sample, so in any build.
    dependencies: driver_dep,
    gnu_symbol_visibility: 'inlineshidden',
    pic: true,
  ),
)
