# The CUDA driver, loaded at run time. Any part of the project that calls CUDA goes through this.
driver_headers_dep = declare_dependency(
  dependencies: [base_headers_dep, cuda_headers, system_libraries],
)
driver_objects = static_library(
  'cudaring-driver',
  'driver.cpp',
  'handles.cpp',
  'kernel_code.cpp',
  dependencies: driver_headers_dep,
  kwargs: part_options,
).extract_all_objects(recursive: false)

# For code outside the library, since the library exports neither base nor the driver.
driver_dep = declare_dependency(
  link_with: static_library(
    'cudaring-support',
    objects: [base_objects, driver_objects],
    kwargs: part_options,
  ),
  dependencies: driver_headers_dep,
)
