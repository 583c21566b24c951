# shellcheck shell=bash
# Finds or installs what the project needs, and builds it. Sourced by tools/dev, which sets $root.

: "${root:?}"
prefixes=${CUDARING_PREFIXES:-$root/.prefix}

say() { printf '%s\n' "$*" >&2; }
die() { say "tools/dev: $*"; exit 1; }
have() { command -v "$1" >/dev/null; }

# packages LIST...: the pinned packages of those lists in tools/env.
packages() {
  local list
  for list in "$@"; do grep -v '^#' "$root/tools/env/$list.txt"; done
}

package_manager() {
  local name
  for name in micromamba mamba conda; do
    if have "$name"; then echo "$name"; return; fi
  done
  cat >&2 <<TEXT
tools/dev: something is missing or too old here, and there is no micromamba, mamba or conda to
install it with. Install one of those, or these packages (Ubuntu 24.04, Debian 13 or later):

  sudo apt install g++ meson ninja-build pkg-config doctest-dev nvidia-cuda-toolkit \\
    libfmt-dev libcli11-dev nlohmann-json3-dev libcpp-httplib-dev libtomlplusplus-dev \\
    libpng-dev libturbojpeg0-dev ffmpeg \\
    libgstreamer-plugins-base1.0-dev libgstreamer-plugins-bad1.0-dev gstreamer1.0-tools \\
    gstreamer1.0-plugins-{base,good,bad,ugly} gstreamer1.0-libav python3-dev python3-venv
  python3 -m venv ~/cudaring-tools && . ~/cudaring-tools/bin/activate
  pip install matplotlib meson-python mypy 'nanobind>=2.12,<3' pytest pytest-xdist scipy

From conda-forge, this step would have installed: $(packages "$@" | xargs)
TEXT
  return 1
}

# use_prefix NAME LIST...: makes that environment unless it is up to date, and puts it on PATH.
use_prefix() {
  local prefix=$prefixes/$1 manager specs loose=$1-no-deps
  shift
  mapfile -t specs < <(packages "$@")
  if [[ ! -f $prefix/.packages || $(<"$prefix/.packages") != "${specs[*]}" ]]; then
    manager=$(package_manager "$@") || exit 1
    say "Installing $* from conda-forge into $prefix"
    rm -rf "$prefix"
    local options=(--yes --quiet --prefix "$prefix" --override-channels --channel conda-forge)
    "$manager" create "${options[@]}" "${specs[@]}" >&2
    if [[ -f $root/tools/env/$loose.txt ]]; then
      packages "$loose" | xargs "$manager" install "${options[@]}" --no-deps >&2
    fi
    echo "${specs[*]}" >"$prefix/.packages"
  fi
  export PATH=$prefix/bin:$PATH
  export PKG_CONFIG_PATH=$prefix/lib/pkgconfig:$prefix/share/pkgconfig${PKG_CONFIG_PATH:+:$PKG_CONFIG_PATH}
}

system_has_gstreamer() {
  have gst-launch-1.0 &&
    pkg-config --exists 'gstreamer-cuda-1.0 >= 1.24' gstreamer-check-1.0 gstreamer-app-1.0 2>/dev/null
}

system_has_tools() {
  have meson && have ninja &&
    pkg-config --exists doctest fmt CLI11 nlohmann_json cpp-httplib tomlplusplus libpng libturbojpeg 2>/dev/null &&
    python3 -c 'import matplotlib, mesonpy, nanobind, pytest, scipy, xdist, sys
sys.exit(sys.version_info < (3, 12) or tuple(map(int, nanobind.__version__.split(".")[:2])) < (2, 12))' 2>/dev/null
}

system_has_cuda() {
  PATH=$PATH:/usr/local/cuda/bin nvcc --version 2>/dev/null | grep -Eq 'release (1[2-9]|[2-9][0-9])'
}

# Puts Prometheus's promtool on PATH, for the tests. conda-forge has none, and installing Debian's
# package would start a server, so that is only unpacked. The tests that need it skip without it.
use_promtool() {
  local prefix=$prefixes/promtool
  export PATH=$PATH:$prefix/usr/bin
  if have promtool || ! have apt-get; then return; fi
  mkdir -p "$prefix"
  (
    cd "$prefix" || exit
    { apt-get download promtool || apt-get download prometheus; } >/dev/null 2>&1 &&
      dpkg -x ./*.deb . && rm ./*.deb
  ) || say "apt has no promtool here, so the tests that need it will skip."
}

# set_up PROFILE: puts that profile's tools on PATH, and sets $build to its build folder.
set_up() {
  have "${CXX:-c++}" || die "there is no C++ compiler. Install g++ 12 or later."
  local lists=()
  system_has_tools || lists+=(tools)
  system_has_gstreamer || lists+=(gstreamer-1.28 gstreamer-headers)
  system_has_cuda || lists+=(cuda)
  if ((${#lists[@]})); then use_prefix main "${lists[@]}"; fi

  build=$root/build/$1
  meson_options=(-Dtests=true -Db_pch=true)
  local unity=(-Dunity=on -Dunity_size=48)
  # CI builds once, and nobody debugs the result. A sanitizer's report needs only the line numbers.
  [[ ${CI:-} != true ]] || meson_options+=(-Dwerror=true -Ddebug=false -Dcpp_args=-g1 "${unity[@]}")
  # The other profiles are there to test the library and the plugin, and are built for a quick build.
  [[ $1 == default ]] ||
    meson_options+=(-Dpython=disabled -Dexamples=disabled -Doptimization=0 "${unity[@]}")
  case $1 in
    default) ;;
    gstreamer-1.24)
      meson_options+=(-Dcommand=false)
      local python
      python=$(dirname "$(command -v python3)")
      use_prefix gstreamer-1.24 gstreamer-1.24 gstreamer-headers
      # That prefix has a bare Python of its own, so only its GStreamer goes ahead of the tools.
      mkdir -p "$build.bin"
      ln -sf "$prefixes"/gstreamer-1.24/bin/gst-* "$build.bin"
      export PATH=$build.bin:$python:$PATH
      ;;
    asan) meson_options+=('-Db_sanitize=address,undefined' -Db_lundef=false) ;;
    tsan) meson_options+=(-Db_sanitize=thread -Db_lundef=false -Dgstreamer=disabled -Dcommand=false) ;;
    *) die "there is no profile \"$1\". There are: default, gstreamer-1.24, asan, tsan." ;;
  esac
}

configure() {
  [[ ! -f $build/build.ninja ]] || return 0
  mkdir -p "$build"
  meson setup "$build" "$root" "${meson_options[@]}" >"$build/setup.log" 2>&1 ||
    { cat "$build/setup.log" >&2; exit 1; }
}

# compile [TARGET...]: builds, and is silent when there is nothing to do.
compile() {
  configure
  ninja -C "$build" build.ninja >"$build/setup.log" 2>&1 || { cat "$build/setup.log" >&2; exit 1; }
  if ! ninja -C "$build" -n "$@" 2>/dev/null | grep -q 'no work to do'; then
    say "Building in $build"
    if [[ -t 2 ]]; then ninja -C "$build" "$@" >&2; else ninja --quiet -C "$build" "$@" >&2; fi
  fi
}

# Makes what was built the plugin, the command and the Python package that programs find.
activate() {
  export CUDARING_BUILD=$build
  export PATH=$build/tools/cudaring:$PATH
  export PYTHONPATH=$build/lib/python${PYTHONPATH:+:$PYTHONPATH}
  export GST_PLUGIN_PATH=$build/gst${GST_PLUGIN_PATH:+:$GST_PLUGIN_PATH}
  export GST_TRACERS=cudaring${GST_TRACERS:+;$GST_TRACERS}
  export GST_REGISTRY=$build/registry.bin
}
