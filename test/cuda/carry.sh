#!/bin/sh
# carry.sh FOLDER: copies there the headers and static libraries that takt needs beyond libc.
set -eu

: "${CC:=cc}"
rm -rf "$1"
mkdir -p "$1/include" "$1/lib"

for header in liburing.h libaio.h xxhash.h jsmn.h CUnit/CUnit.h; do
    path=$(echo "#include <$header>" | $CC -D_GNU_SOURCE -M -x c - | tr ' ' '\n' | grep "/$header\$" | head -n 1)
    case $header in
    */*) cp -RL "${path%/*}" "$1/include/" ;;
    liburing.h) cp -RL "$path" "${path%.h}" "$1/include/" ;;
    *) cp -L "$path" "$1/include/" ;;
    esac
done
for library in uring aio cunit; do
    cp -L "$($CC "-print-file-name=lib$library.a")" "$1/lib/"
done
echo "$1 holds $(du -sk "$1" | cut -f 1) KiB; take it along with the checkout."
