#!/bin/sh
# kernel.sh FILE ARCHITECTURE    takes Debian's cloud kernel out of its package, which is not installed
# The modules of its software watchdog go to the folder FILE.modules.
# apt gets lists and a cache of its own, so this needs no root and changes nothing in the system.
set -eu
kernel=$1
architecture=$2
apt=$PWD/$kernel.apt
trap 'rm -rf "$apt"' EXIT

give_up() {
    echo "$1. Give KERNEL=FILE, an $architecture kernel with NVMe, ext4, io_uring, Landlock," >&2
    echo "devtmpfs and the serial console built in." >&2
    exit 1
}

command -v apt-get >/dev/null || give_up "There is no apt-get to fetch Debian's cloud kernel with"
mkdir -p "$apt/lists/partial" "$apt/cache"
set -- -qq -o "APT::Architecture=$architecture" -o "APT::Architectures=$architecture" \
    -o "Dir::State::Lists=$apt/lists" -o "Dir::Cache=$apt/cache" -o Dir::State::status=/dev/null \
    -o Acquire::Languages=none -o "APT::Sandbox::User=$(id -un)"
# One unreachable source fails the update, and need not stop the download.
apt-get "$@" update || true
package=$(apt-cache "$@" -q=0 depends "linux-image-cloud-$architecture" 2>/dev/null |
    sed -n 's/^ *Depends: \(linux-image-[^ ]*\)$/\1/p' | head -n 1)
[ -n "$package" ] || give_up "apt's sources have no linux-image-cloud-$architecture"
echo "Downloading into $kernel: $package"
(cd "$apt" && apt-get "$@" download "$package") || give_up "apt-get could not download $package"
dpkg-deb --fsys-tarfile "$apt"/*.deb | tar -x -C "$apt" --wildcards './boot/vmlinuz-*' '*/drivers/watchdog/*'
mkdir -p "$kernel.modules"
find "$apt" \( -name watchdog.ko -o -name softdog.ko \) -exec mv {} "$kernel.modules" \;
mv "$apt"/boot/vmlinuz-* "$kernel"
