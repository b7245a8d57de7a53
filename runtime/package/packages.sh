#!/bin/sh
# packages.sh check|install GROUP...    where a group is build, test, musl, aarch64, mpi, package,
# appliance, qemu-amd64, qemu-arm64, browser, fuzz, coverage, lint or python
# Looks for what each group needs by trying it, so anything installed by other means counts.
# `check` names what is missing; `install` gets it from apt, saying so first.
set -eu

action=$1
shift
groups=$*
: "${CC:=cc}" "${AR:=ar}" "${CPPFLAGS:=}"

need_program() {
    command -v "${1%% *}" >/dev/null 2>&1 || missing="$missing $2"
}

need_header() {
    # The flags are shell text, as in a recipe of make, and may hold quotes.
    echo "#include <$1>" | eval "$CC $CPPFLAGS -DPCRE2_CODE_UNIT_WIDTH=8 -w -E -x c -" >/dev/null 2>&1 || missing="$missing $2"
}

find_missing() {
    missing=
    for group in $groups; do
        case $group in
        build)
            case $CC in
            clang*) need_program "$CC" clang ;;
            musl-gcc*) need_program "$CC" musl-tools ;;
            *-linux-gnu*-gcc) need_program "$CC" "gcc-${CC%-gcc}" ;;
            *) need_program "$CC" gcc ;;
            esac
            need_program "$AR" binutils
            need_header stdio.h libc6-dev
            need_header xxhash.h libxxhash-dev
            need_header jsmn.h libjsmn-dev
            # A build can do without these, so they alone do not stop it.
            if [ "$action" = install ] || [ -n "$missing" ]; then
                need_header liburing.h liburing-dev
                need_header libaio.h libaio-dev
                need_header pcre2.h libpcre2-dev
                need_header utf8proc.h libutf8proc-dev
            fi
            ;;
        test)
            need_header CUnit/CUnit.h libcunit1-dev
            need_header simde/simde-common.h libsimde-dev
            need_program python3 python3
            need_program strace strace
            ;;
        musl)
            need_program musl-gcc musl-tools
            ;;
        aarch64)
            need_program aarch64-linux-gnu-gcc gcc-aarch64-linux-gnu
            aarch64-linux-gnu-gcc -print-file-name=libc.a 2>/dev/null | grep -q / ||
                missing="$missing libc6-dev-arm64-cross"
            need_program qemu-aarch64 qemu-user
            ;;
        mpi)
            need_program pkg-config pkgconf
            need_program ip iproute2
            if ! pkg-config --exists ompi-c 2>/dev/null && ! pkg-config --exists mpich 2>/dev/null; then
                missing="$missing libopenmpi-dev"
            fi
            need_program mpirun openmpi-bin
            ;;
        package)
            need_program python3 python3
            need_program git git
            need_program pkg-config pkgconf
            need_program cmake cmake
            need_program mandoc mandoc
            ;;
        appliance)
            need_program python3 python3
            need_program cpio cpio
            PATH=$PATH:/usr/sbin:/sbin
            need_program debugfs e2fsprogs
            ;;
        qemu-amd64)
            need_program qemu-system-x86_64 qemu-system-x86
            ;;
        qemu-arm64)
            need_program qemu-system-aarch64 qemu-system-arm
            ;;
        browser)
            need_program python3 python3
            need_program "${CHROMIUM:-chromium}" chromium
            need_program pngquant pngquant
            ;;
        fuzz)
            need_program python3 python3
            need_program clang clang
            ls "$(clang -print-runtime-dir 2>/dev/null)"/libclang_rt.fuzzer* >/dev/null 2>&1 ||
                missing="$missing libclang-rt-dev"
            ;;
        coverage)
            need_program gcovr gcovr
            ;;
        lint)
            need_program clang-format clang-format
            need_program clang-tidy clang-tidy
            need_program shellcheck shellcheck
            need_program c++ g++
            ;;
        python)
            python3 -c 'import ensurepip' 2>/dev/null || missing="$missing python3-venv"
            ;;
        *)
            echo "packages.sh: there is no group '$group'" >&2
            exit 2
            ;;
        esac
    done
}

give_up() {
    echo "Missing, by their names in Debian and Ubuntu:$missing" >&2
    echo "$1" >&2
    exit 1
}

find_missing
[ -n "$missing" ] || exit 0
# A flag that the compiler refuses makes every header seem missing.
if command -v "${CC%% *}" >/dev/null 2>&1 && ! eval "$CC $CPPFLAGS -w -E -x c /dev/null" >/dev/null; then
    echo "CC=$CC fails even on an empty file; correct CC, CFLAGS or CPPFLAGS." >&2
    exit 1
fi
[ "$action" = install ] || give_up "Install them, or let 'make run' or 'make test' do it."
command -v apt-get >/dev/null 2>&1 || give_up "Install them with this system's package manager."
as_root=
if [ "$(id -u)" != 0 ]; then
    command -v sudo >/dev/null 2>&1 || give_up "As root, run: apt-get install$missing"
    as_root=sudo
fi

echo "Installing with ${as_root:+sudo }apt-get:$missing"
# One unreachable source fails the update, and need not stop the install.
$as_root apt-get update -qq || true
# shellcheck disable=SC2086 # one word for each package
$as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing ||
    give_up "apt-get could not install them."
find_missing
[ -z "$missing" ] || give_up "They are installed, but CC=$CC does not find them."
