#!/bin/sh
# carry.sh FOLDER: copies there the headers and static libraries that takt needs beyond libc.
set -eu

: "${CC:=cc}"
# The compiler may be finding them in FOLDER itself.
new=$1.new
rm -rf "$new"
mkdir -p "$new/include" "$new/lib"

for header in liburing.h libaio.h xxhash.h jsmn.h pcre2.h utf8proc.h CUnit/CUnit.h; do
    path=$(echo "#include <$header>" | $CC -D_GNU_SOURCE -DPCRE2_CODE_UNIT_WIDTH=8 -M -x c - | tr ' ' '\n' | grep "/$header\$" | head -n 1)
    case $header in
    */*) cp -RL "${path%/*}" "$new/include/" ;;
    liburing.h) cp -RL "$path" "${path%.h}" "$new/include/" ;;
    *) cp -L "$path" "$new/include/" ;;
    esac
done
for library in uring aio pcre2-8 utf8proc cunit; do
    cp -L "$($CC "-print-file-name=lib$library.a")" "$new/lib/"
done
rm -rf "$1/include" "${1:?}/lib"
mkdir -p "$1"
mv "$new"/* "$1"
rmdir "$new"
