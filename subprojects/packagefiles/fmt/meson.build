project('fmt', version: '12.2.0', license: 'MIT')

meson.override_dependency('fmt', declare_dependency(include_directories: 'include'))
