# Sources include each other from this folder, and the plugin's helpers from the root.
command_dep = declare_dependency(
  dependencies: [cudaring_dep, base_headers_dep, system_libraries],
  include_directories: [include_directories('.'), project_include],
)
cli11 = dependency('CLI11', version: '>= 2.1', include_type: 'system')
picture_libraries = [
  dependency('libpng', version: '>= 1.6.29', include_type: 'system'),
  dependency('libturbojpeg', version: '>= 2', include_type: 'system'),
]

# A header-only library with no pkg-config file is expected beside CLI11's headers.
header_libraries = {}
foreach name, header : {'cpp-httplib': 'httplib.h'} + (have_gstreamer ? {'tomlplusplus': 'toml++/toml.h'} : {})
  found = dependency(name, method: 'pkg-config', include_type: 'system', required: false)
  if not found.found()
    cpp.has_header(header, dependencies: cli11, required: true)
    found = cli11
  endif
  header_libraries += {name: found}
endforeach

# The installed binaries need an rpath to libraries outside the system's folders.
foreign_libdirs = []
foreach library : picture_libraries + (have_gstreamer ? [gst_deps[0]] : [])
  libdir = library.get_variable('libdir')
  if not libdir.startswith('/usr/lib') and libdir not in foreign_libdirs
    foreign_libdirs += libdir
  endif
endforeach
to_libdir = '$ORIGIN' / fs.relative_to(
  get_option('prefix') / get_option('libdir'),
  get_option('prefix') / get_option('bindir'),
)
command_rpath = [to_libdir / 'cudaring', to_libdir] + foreign_libdirs

subdir('view/page')

# The commands that touch every pixel or byte.
media_commands = static_library(
  'cudaring-media-commands',
  'cat/adts.cpp',
  'cat/cat.cpp',
  'cat/frame_writers.cpp',
  'cat/nut.cpp',
  'cat/packet_writers.cpp',
  'cat/samples.cpp',
  'image.cpp',
  'snapshot.cpp',
  'view/camera_reader.cpp',
  'view/jpeg_encoder.cpp',
  'view/messages.cpp',
  'view/region_matcher.cpp',
  'view/tile_stream.cpp',
  'view/viewer.cpp',
  '../gst/camera/ingest/nal.cpp',
  '../gst/camera/ingest/sps.cpp',
  include_directories: lib_private_include,
  dependencies: [command_dep, picture_libraries],
)

product += executable(
  'cudaring',
  'check.cpp',
  'doctor.cpp',
  'json.cpp',
  'list.cpp',
  'main.cpp',
  'metrics.cpp',
  'prometheus.cpp',
  'rings.cpp',
  'top.cpp',
  'trial.cpp',
  'view/access.cpp',
  'view/tiles.cpp',
  'view/view.cpp',
  page_files,
  objects: base_objects,
  link_with: media_commands,
  dependencies: [
    command_dep,
    cli11,
    header_libraries['cpp-httplib'],
    # Debian's httplib.h calls it inline, and its pkg-config file does not say so.
    dependency('libcrypto', method: 'pkg-config', include_type: 'system', required: false),
    dependency('nlohmann_json', include_type: 'system'),
  ],
  override_options: ['optimization=0'],  # No hot path, and the header libraries compile slowly.
  build_rpath: '$ORIGIN',
  install: true,
  install_rpath: ':'.join(command_rpath),
  install_tag: 'bin',
)

if have_gstreamer
  product += shared_library(
    'cudaring-gstreamer-commands',
    'cat/matroska.cpp',
    'record/audio_reader.cpp',
    'record/coverage.cpp',
    'record/movie_header.cpp',
    'record/mp4_file.cpp',
    'record/record.cpp',
    'record/recording.cpp',
    'record/region_log.cpp',
    'record/region_reader.cpp',
    'serve/configuration.cpp',
    'serve/configuration_file.cpp',
    'serve/serve.cpp',
    'serve/server.cpp',
    include_directories: lib_private_include,
    link_with: plugin,
    objects: base_objects,
    dependencies: [command_dep, plugin_headers, header_libraries['tomlplusplus']],
    gnu_symbol_visibility: 'inlineshidden',
    override_options: ['optimization=0'],
    install: true,
    install_dir: get_option('libdir') / 'cudaring',
    install_rpath: ':'.join(['$ORIGIN/..', '$ORIGIN/../gstreamer-1.0'] + foreign_libdirs),
  )
endif
