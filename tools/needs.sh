# shellcheck shell=bash
# What the project needs of the system. Each missing_ function prints a line for each thing that is
# not there: the package that has it on Debian and Ubuntu, then what was looked for.

have() { command -v "$1" >/dev/null; }

program() { have "$2" || echo "$1 the program $2"; }
library() { pkg-config --exists "$2" 2>/dev/null || echo "$1 the library $2"; }
element() { gst-inspect-1.0 --exists "$2" 2>/dev/null || echo "$1 the element $2"; }
python_passes() { python3 -c "$3" 2>/dev/null || echo "$1 $2"; }
header() {
  "${CXX:-c++}" -E -x c++ - &>/dev/null <<CODE || echo "$1 the header $2"
#if !__has_include(<$2>)
#error
#endif
CODE
}

missing_tools() {
  program g++ "${CXX:-c++}"
  program pkgconf pkg-config
  python_passes python3-venv "Python 3.12 or later, with venv" \
    'import ensurepip, sys; assert sys.version_info >= (3, 12)'
  python_passes python3-dev "the header Python.h" \
    'import sysconfig; open(sysconfig.get_path("include") + "/Python.h")'
  library libfmt-dev 'fmt >= 10'
  library libcli11-dev 'CLI11 >= 2.1'
  library nlohmann-json3-dev nlohmann_json
  library libpng-dev libpng
  library libturbojpeg0-dev libturbojpeg
  header libcpp-httplib-dev httplib.h
  header libtomlplusplus-dev toml++/toml.h
}

missing_gstreamer() {
  program gstreamer1.0-tools gst-launch-1.0
  library libgstreamer-plugins-base1.0-dev 'gstreamer-video-1.0 >= 1.24'
  library libgstreamer-plugins-bad1.0-dev 'gstreamer-cuda-1.0 >= 1.24'
  library libpango1.0-dev pangocairo
}

# What a camera is read and recorded with, and what makes clips that stand in for one.
missing_for_demo() {
  program ffmpeg ffmpeg
  element gstreamer1.0-plugins-base audioconvert
  element gstreamer1.0-plugins-good mp4mux
  element gstreamer1.0-plugins-bad h264parse
  element gstreamer1.0-libav avdec_h264
}

missing_for_tests() {
  missing_for_demo
  program gstreamer1.0-plugins-base-apps gst-device-monitor-1.0
  header doctest-dev doctest/doctest.h
  element gstreamer1.0-plugins-ugly x264enc
}

# refuse_if_missing LINES: ends the script, unless there are none.
refuse_if_missing() {
  [[ -n $1 ]] || return 0
  cat >&2 <<TEXT
tools/dev: these are missing, or too old:

$(sed -E 's/^([^ ]+) (.*)/  \2 (\1)/' <<<"$1")

On Debian 13, Ubuntu 24.04 or later, this installs them:

  sudo apt install --no-install-recommends $(cut -d ' ' -f 1 <<<"$1" | xargs)
TEXT
  exit 1
}
