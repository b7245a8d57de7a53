#!/bin/sh
# Compiles each header of a folder alone and twice over, as strict C11 and as C++, with none of
# the project's own flags.
set -eu

for header in "$1"/*.h; do
    for compiler in "${CC:-cc} -x c -std=c11" "${CXX:-c++} -x c++ -std=c++17"; do
        # shellcheck disable=SC2086 # a command with its flags
        printf '#include <%s>\n#include <%s>\nint main(void) { return 0; }\n' "${header##*/}" "${header##*/}" |
            $compiler -I "$1" -Wall -Wextra -Wpedantic -Werror -fsyntax-only -
    done
done
