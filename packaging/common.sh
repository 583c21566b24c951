# shellcheck shell=bash
# Sourced by the scripts that build and try packages. It gives them $root, and a folder $scratch.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
# shellcheck source=tools/setup.sh
source "$root/tools/setup.sh"

scratch=$(mktemp -d /var/tmp/cudaring.XXXXXX)
trap 'rm -rf --one-file-system "$scratch"' EXIT

# copy_source FOLDER: the working tree as it is now, without what git ignores.
copy_source() {
  mkdir -p "$1"
  git -C "$root" ls-files -z --cached --others --exclude-standard |
    tar -C "$root" --null --files-from - --ignore-failed-read -c | tar -C "$1" --no-same-owner -x
}

# make_debian FOLDER: a minimal Debian 13, which trusts the certificates that this machine does.
make_debian() {
  local base=$prefixes/debian-13.tar
  ((EUID == 0)) || die "this makes a Debian system in a folder, which needs root."
  refuse_if_missing "$(program debootstrap debootstrap)"
  mkdir -p "$1" "$prefixes"
  if [[ -f $base ]]; then
    tar -C "$1" -xf "$base"
  else
    say "Fetching Debian 13 into $base"
    debootstrap --variant=minbase trixie "$1" >"$scratch/debootstrap.log" ||
      { tail "$scratch/debootstrap.log" >&2; exit 1; }
    tar -C "$1" -cf "$base.partial" . && mv "$base.partial" "$base"
  fi
  cp /etc/resolv.conf /etc/hosts "$1/etc"
  install -D -m 644 /etc/ssl/certs/ca-certificates.crt "$1/usr/local/share/ca-certificates/host.crt"
  printf '#!/bin/sh\nexit 101\n' | install /dev/stdin "$1/usr/sbin/policy-rc.d" # Starts no service.
}

# in_debian FOLDER COMMAND...: runs it there. Its mounts and its processes end with it.
in_debian() {
  # shellcheck disable=SC2016 # The inner shell expands these.
  unshare --mount --pid --fork --kill-child bash -ec '
    mount --rbind "$0" "$0" && cd "$0"
    mount --rbind /dev dev && mount -t proc proc proc && mount -t tmpfs tmpfs dev/shm
    mount --rbind /sys sys # x265 counts the cores there, and some tests mount over it.
    pivot_root . mnt && umount --lazy /mnt
    env -i PATH=/usr/sbin:/usr/bin HOME=/root LANG=C.UTF-8 DEBIAN_FRONTEND=noninteractive "$@"' "$@"
}
