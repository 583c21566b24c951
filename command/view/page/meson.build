page_files = custom_target(
  input: [
    'canvas.js',
    'connection.js',
    'decoders.js',
    'dom.js',
    'grid.js',
    'icon.svg',
    'index.html',
    'legend.js',
    'main.js',
    'messages.js',
    'style.css',
    'tile.js',
  ],
  output: 'page_files.h',
  command: [build_python, files('embed.py'), '@OUTPUT@', '@INPUT@'],
)
generated += page_files
