#!/bin/sh
# configure.sh HEADER FOLDER COMPILER [FLAG...]    run by make, from the top of the source tree
# Checks a configuration header, and keeps two files in FOLDER, touching them only when they change:
#   library.h   the capacities and features that it sets, which the library is compiled with
#   macros      all that it defines, which the firmware depends on
# Prints a word for each feature that is off, "firmware" if it describes a run, and last "ok".
set -eu
export LC_ALL=C

header=$1
folder=$2
shift 2
set -- "$@" -x c -std=c11

stop() {
    printf 'CONFIG=%s: %s\n' "$header" "$1" >&2
    exit 1
}

names_in() {
    sed -n 's/^\(\/\/ \)\{0,1\}#define \(TAKT_[A-Za-z0-9_]*\).*/\2/p' "$@"
}

keep() {
    printf '%s\n' "$2" | cmp -s - "$folder/$1" || printf '%s\n' "$2" >"$folder/$1"
}

[ -e "$header" ] || stop "there is no such file; copy runtime/app/firmware/template.h to start one"
[ ! -d "$header" ] || stop "that is a folder; name the header in it"
case $(od -An -tx1 -N2 <"$header" | tr -d ' ') in
fffe | feff) stop "it is saved as UTF-16, which compilers do not read; save it as UTF-8" ;;
esac
before=$("$@" -E -dM /dev/null | names_in)
macros=$("$@" -E -dM -include "$header" /dev/null) || stop "the compiler cannot read it"
macros=$(printf '%s\n' "$macros" | sort)
names=$(printf '%s\n' "$macros" | names_in)
[ "$header" = /dev/null ] || [ "$names" != "$before" ] ||
    stop "it sets no TAKT_ macro; copy runtime/app/firmware/template.h to start one"

known=$(names_in runtime/app/firmware/template.h)
for name in $(printf '%s\n' "$names" | grep -Fvx -e "$known" -e "$before" | grep -v '_H_*$'); do
    stop "$name is not a setting; runtime/app/firmware/template.h lists them"
done
for name in $(printf '%s\n' "$macros" | sed -n 's/^#define \(TAKT_[A-Z0-9_]*\) *$/\1/p' | grep -Fx -e "$known"); do
    stop "$name has no value; give one, such as 1"
done

has() {
    printf '%s\n' "$names" | grep -qx "$1"
}
rules=runtime/include/takt_header.h
firmware=
if has TAKT_OUT_DIR || { has TAKT_LAYERS && has TAKT_DATA; }; then
    rules=runtime/app/firmware/settings.h
    firmware=firmware
fi
if ! complaints=$(echo "#include \"$rules\"" | "$@" -fsyntax-only -DTAKT_CONFIGURED \
    -Werror=int-conversion -Werror=overflow -include "$header" - 2>&1); then
    printf '%s\n' "$complaints" >&2
    stop "a setting is impossible; the first error above names it"
fi

# The values are expanded, since they may be written with macros of the header's own.
of_library=$(names_in board/takt_config.h arena/takt_features.h | grep -Fx -e "$names" | sort -u)
values=$(for name in $of_library; do echo "takt_value \"$name\" $name"; done |
    "$@" -E -P -include stdbool.h -include "$header" - | sed -n 's/^takt_value "\([A-Z0-9_]*\)" /\1 /p')
mkdir -p "$folder"
keep library.h "/* What this build of the library was configured with. */
$(printf '%s\n' "$values" | awk 'NF { print "#ifndef " $1 "\n#define " $0 "\n#endif" }')"
keep macros "$macros"

for name in $(names_in arena/takt_features.h | grep '^TAKT_WITH_'); do
    printf '#if !(%s)\ntakt_off "%s"\n#endif\n' "$name" "${name#TAKT_WITH_}"
done | "$@" -E -P -include "$header" -include board/takt_config.h - | sed -n 's/^takt_off "\(.*\)"/\1/p'
echo "$firmware ok"
