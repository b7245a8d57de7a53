#!/bin/sh
# install.sh install|uninstall
# Both actions walk one list of files. package.mk gives the folders and flags as variables.
# shellcheck disable=SC2154 # those variables
set -eu

action=$1
here=runtime/package
for folder in "${prefix:-/}" "$bindir" "$libdir" "$includedir" "$mandir" "$docdir" "$pkgconfigdir" "$cmakedir"; do
    case $folder in
    *[\"\$\\\;]*) fault='has one of the characters " $ \ ; which pkg-config or CMake would misread' ;;
    /*) continue ;;
    *) fault='is not absolute; start it with a slash, as in prefix=/usr' ;;
    esac
    printf "Cannot %s: the path '%s' %s.\n" "$action" "$folder" "$fault" >&2
    exit 2
done

umask 022
made=$(mktemp -d)
trap 'rm -rf "$made"' EXIT

# put MODE FOLDER FILE...
put() {
    mode=$1
    folder=$DESTDIR$2
    shift 2
    if [ "$action" = install ]; then
        mkdir -p "$folder"
        install -m "$mode" "$@" "$folder"
    else
        for file; do
            rm -f "$folder/${file##*/}"
        done
    fi
}

# A folder inside the prefix is written from a variable, so that the whole tree can be moved.
from_prefix() {
    case $2 in
    "${prefix%/}"/*) printf '%s\n' "\${$1}${2#"${prefix%/}"}" ;;
    *) printf '%s\n' "$2" ;;
    esac
}

escaped() {
    sed "s/[ '#]/\\\\&/g"
}

write_pkg_config() {
    lent=
    [ -z "$borrowed" ] || lent=" -L\${libdir}/takt"
    cat <<END
prefix=$(printf '%s\n' "${prefix%/}" | escaped)
libdir=$(from_prefix prefix "$libdir" | escaped)
includedir=$(from_prefix prefix "$includedir" | escaped)
board=$BOARD

Name: takt
Description: Pipeline training in memory whose size is known before it starts
Version: $release
Cflags: -I\${includedir} $user_flags
# The library is only ever static, so nothing that it needs is private.
Libs: -L\${libdir} -ltakt$lent $user_libraries
END
}

write_cmake() {
    root=$prefix
    case $cmakedir in
    "${prefix%/}"/*) root="\${_takt_here}$(printf '%s\n' "${cmakedir#"${prefix%/}"}" | sed 's,/*[^/][^/]*,/..,g')" ;;
    esac
    cat <<END
# find_package(takt) defines the target takt::takt, and takt_BOARD.
set(takt_BOARD "$BOARD")
if(NOT TARGET takt::takt)
  get_filename_component(_takt_here "\${CMAKE_CURRENT_LIST_DIR}" REALPATH)
  get_filename_component(_takt_prefix "$root" ABSOLUTE)
  separate_arguments(_takt_flags UNIX_COMMAND [==[$user_flags]==])
  separate_arguments(_takt_libraries UNIX_COMMAND [==[$user_libraries]==])
  add_library(takt::takt STATIC IMPORTED)
  set_target_properties(takt::takt PROPERTIES
    IMPORTED_LOCATION "$(from_prefix _takt_prefix "$libdir")/libtakt.a"
    INTERFACE_INCLUDE_DIRECTORIES "$(from_prefix _takt_prefix "$includedir")"
    INTERFACE_COMPILE_OPTIONS "\${_takt_flags}"
    INTERFACE_LINK_LIBRARIES "\${_takt_libraries}")
  if(EXISTS "$(from_prefix _takt_prefix "$libdir")/takt")
    set_property(TARGET takt::takt PROPERTY INTERFACE_LINK_DIRECTORIES "$(from_prefix _takt_prefix "$libdir")/takt")
  endif()
  foreach(_takt_name here prefix flags libraries)
    unset(_takt_\${_takt_name})
  endforeach()
endif()
END
}

write_pkg_config >"$made/takt.pc"
write_cmake >"$made/takt-config.cmake"
sed "s/@release@/$release/" $here/takt-config-version.cmake.in >"$made/takt-config-version.cmake"
day=$(date -u -d "@$(sh $here/source_time.sh)" +%Y-%m-%d)
folder=$made day=$day LC_ALL=C awk -f $here/manual.awk docs/cli.md

# shellcheck disable=SC2086 # one word for each
case $programs in *takt*) put 755 "$bindir" $programs ;; esac
put 644 "$libdir" "$BUILD/libtakt.a"
# shellcheck disable=SC2086 # one word for each header
put 644 "$includedir" $copied_headers
# Libraries that the build had to lend to the toolchain, which a program will lack too.
# shellcheck disable=SC2086 # one word for each
[ -z "$borrowed" ] || put 644 "$libdir/takt" $borrowed
put 644 "$pkgconfigdir" "$made/takt.pc"
put 644 "$cmakedir" "$made"/*.cmake
put 644 "$mandir/man1" "$made"/*.1
put 644 "$docdir" LICENSE README.md
put 644 "$docdir/docs" docs/*.*
put 644 "$docdir/examples" test/examples/*.c runtime/app/firmware/template.h $here/takt-tune.service $here/takt-tune.timer

if [ "$action" = install ]; then
    echo "Installed takt $release for BOARD=$BOARD in $DESTDIR$prefix"
else
    for folder in "$libdir/takt" "$cmakedir" "$docdir/docs" "$docdir/examples" "$docdir"; do
        rmdir "$DESTDIR$folder" 2>/dev/null || true
    done
    echo "Removed takt from $DESTDIR$prefix"
fi
