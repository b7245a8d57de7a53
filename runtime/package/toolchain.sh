#!/bin/sh
# toolchain.sh probe|explain|require|fetch      with CC, CPPFLAGS and LDFLAGS set
# What a toolchain lacks of takt's dependencies comes from a folder in build/sysroot/, or from what
# `make carry` gathered on another machine.
# `probe` prints a word for each finding: sysroot=FOLDER, no-uring, no-aio.
# `explain` says which disk engines are left out, and `require` fails without PCRE2 and utf8proc.
# `fetch` downloads another CPU's libraries.
# shellcheck disable=SC2086 # the variables hold several words
set -eu
: "${CC:=cc}" "${CPPFLAGS:=}" "${LDFLAGS:=}"
CPPFLAGS="$CPPFLAGS -DPCRE2_CODE_UNIT_WIDTH=8"
action=$1
extra=

# The flags are shell text, as in a recipe of make, and may hold quotes.
sees() {
    echo "#include <$1>" | eval "$CC $CPPFLAGS -w -E -x c -" >/dev/null 2>&1
}

# links LIBRARIES STATEMENTS HEADER...
links() {
    libraries=$1 statements=$2
    shift 2
    { printf '#include <%s>\n' "$@" && echo "int main(void) { $statements }"; } |
        eval "$CC $CPPFLAGS $extra -w -x c - -x none $LDFLAGS $libraries -o \"\$program\"" 2>/dev/null
}

uring='return io_uring_submit(0) + IORING_FEAT_EXT_ARG;'
aio='(void)io_setup(0, 0);'
text='(void)pcre2_config(0, 0); (void)utf8proc_version();'

# links_all MORE_LIBRARIES MORE_HEADER...
links_all() {
    more=$1
    shift
    links "-luring -laio -lpcre2-8 -lutf8proc $more" "$text $aio $uring" liburing.h libaio.h pcre2.h utf8proc.h "$@"
}

# Header-only libraries suit any CPU. Debian's static libraries ask so little of the C
# library that they suit musl too, which is how musl-gcc, with no headers but its own, gets by.
borrow() {
    mkdir -p "$sysroot/include" "$sysroot/lib"
    sees xxhash.h || lend include /usr/include/xxhash.h
    sees jsmn.h || lend include /usr/include/jsmn.h
    sees simde/simde-common.h || lend include /usr/include/simde
    [ "$cpu" = "$(uname -m)" ] || return 0
    native=$cpu-linux-gnu
    sees linux/fs.h || lend include /usr/include/linux /usr/include/asm-generic "/usr/include/$native/asm"
    sees liburing.h || { lend include /usr/include/liburing.h /usr/include/liburing && lend lib "/usr/lib/$native/liburing.a"; }
    sees libaio.h || { lend include /usr/include/libaio.h && lend lib "/usr/lib/$native/libaio.a"; }
    sees pcre2.h || { lend include /usr/include/pcre2.h && lend lib "/usr/lib/$native/libpcre2-8.a"; }
    sees utf8proc.h || { lend include /usr/include/utf8proc.h && lend lib "/usr/lib/$native/libutf8proc.a"; }
    sees CUnit/CUnit.h || { lend include /usr/include/CUnit && lend lib "/usr/lib/$native/libcunit.a"; }
}

# A link to what is not installed yet starts to work once it is.
lend() {
    folder=$sysroot/$1
    shift
    for path; do
        [ -L "$folder/${path##*/}" ] || ln -sf "$path" "$folder/"
    done
}

# apt gets lists and a cache of its own, so this needs no root and changes nothing in the system.
fetch() {
    case $cpu in
    aarch64) architecture=arm64 ;;
    x86_64) architecture=amd64 ;;
    *) architecture=$cpu ;;
    esac
    wanted="liburing-dev libaio-dev libpcre2-dev libutf8proc-dev libcunit1-dev"
    echo "Downloading for $architecture into $sysroot: $wanted"
    apt=$PWD/$sysroot/apt
    rm -rf "$apt"
    mkdir -p "$apt/lists/partial" "$apt/cache" "$sysroot/lib" "$sysroot/include"
    set -- -qq -o "APT::Architecture=$architecture" -o "APT::Architectures=$architecture" \
        -o "Dir::State::Lists=$apt/lists" -o "Dir::Cache=$apt/cache" -o Dir::State::status=/dev/null \
        -o Acquire::Languages=none -o "APT::Sandbox::User=$(id -un)"
    # One unreachable source fails the update, and need not stop the download.
    apt-get "$@" update || true
    (cd "$apt" && apt-get "$@" download $wanted) || {
        echo "apt's sources have no $architecture packages. Put the static libraries of those in" >&2
        echo "$sysroot/lib, or name their folder with LDFLAGS=-L..." >&2
        exit 1
    }
    for package in "$apt"/*.deb; do
        dpkg-deb -x "$package" "$apt/files"
    done
    cp -R "$apt"/files/usr/include/* "$sysroot/include/"
    cp "$apt"/files/usr/lib/*/*.a "$sysroot/lib/"
    rm -rf "$apt"
}

# Without a compiler there is nothing to learn, and packages.sh says what to install.
target=$(eval "$CC $CPPFLAGS -dumpmachine" 2>/dev/null) || exit 0
program=$(mktemp)
trap 'rm -f "$program"' EXIT
if [ "$action" != fetch ] && links_all "" jsmn.h xxhash.h; then
    exit 0
fi

cpu=${target%%-*}
libc=musl
! sees gnu/libc-version.h || libc=glibc
sysroot=build/sysroot/$cpu-$libc
found=
if [ "$libc-$cpu" != "glibc-$(uname -m)" ]; then
    borrow
    found=sysroot=$sysroot
elif [ -d build/carry/lib ]; then
    sysroot=build/carry
    found=sysroot=$sysroot
fi
[ -z "$found" ] || extra="-idirafter $sysroot/include -L$sysroot/lib"
left_out=
links -luring "$uring" liburing.h || { found="$found no-uring" left_out="$left_out io_uring"; }
links -laio "$aio" libaio.h || { found="$found no-aio" left_out="$left_out libaio"; }

case $action in
probe) echo "$found" ;;
explain)
    [ -n "$left_out" ] || exit 0
    echo "CC=$CC finds no library for these disk engines, so the build leaves them out:$left_out" >&2
    if [ "$cpu" = "$(uname -m)" ]; then
        echo "To have them, install liburing-dev and libaio-dev." >&2
    else
        echo "To have them, add liburing and libaio to the toolchain, or run: make sysroot CC='$CC'" >&2
    fi
    ;;
require)
    links "-lpcre2-8 -lutf8proc" "$text" pcre2.h utf8proc.h && exit 0
    echo "CC=$CC finds no PCRE2 and utf8proc, which takt needs to train on text." >&2
    if [ "$cpu" = "$(uname -m)" ]; then
        echo "Install libpcre2-dev and libutf8proc-dev, or let 'make run' or 'make test' do it." >&2
    else
        echo "Add them to the toolchain, or run: make sysroot CC='$CC'" >&2
    fi
    echo "A library or firmware for token files builds without them if TAKT_WITH_EXAMPLES is 0." >&2
    exit 1
    ;;
fetch)
    if [ "$cpu" != "$(uname -m)" ] && ! links_all -lcunit; then
        fetch
    fi
    ;;
*)
    echo "toolchain.sh: there is no action '$action'" >&2
    exit 2
    ;;
esac
