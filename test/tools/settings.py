"""Writes what follows from arena/takt_settings.h and cannot be a macro's expansion; or checks it."""

import argparse
import ast
import itertools
import os
import re
import subprocess
import sys
import textwrap
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[2]
# The preprocessor turns the table into a Python list.
AS_PYTHON = """
#define NULL None
#define WORD(word, value) (word, #value),
#define SWITCH() "SWITCH", "0, 1", []
#define COUNT(least, most) "COUNT", #least ", " #most, []
#define REAL(least, below) "REAL", #least ", " #below, []
#define SIZE() "COUNT", "0, UINT64_MAX", []
#define SECONDS() "SECONDS", "1, UINT32_MAX", []
#define TEXT() "TEXT", "", []
#define TEXTS(most) "TEXTS", #most, []
#define PATHS() "PATHS", "", []
#define CHOICE(words) "CHOICE", #words, [words(WORD)]
#define LIST(words) "LIST", #words, [words(WORD)]
#define GROUP(title, commands) (title, #commands),
#define ROW(flag, value, macro, owner, field, type, initial, use, help) \\
    (flag, value, macro, #owner, #field, type, #initial, help),
table: [TAKT_SETTINGS(GROUP, ROW)]
"""
OWNERS = {
    "config": "takt_config",
    "start": "takt_start",
    "shape": "takt_llama_shape",
    "files": "takt_file_data_settings",
    "examples": "takt_examples_settings",
    "sealing": "takt_seal_settings",
    "tune": "takt_tune_settings",
}
WRITTEN = re.compile(r"(?s)(From here, `make settings`[^\n]*\n).*?(?=[^\n]*Up to here, `make settings`)")


class Setting(NamedTuple):
    group: str
    commands: str
    flag: str
    value: str | None
    macro: str | None
    owner: str
    field: str
    kind: str
    limits: str
    words: list[tuple[str, str]]
    initial: str
    help: str


def read_table() -> Iterator[Setting]:
    command = [*os.environ.get("CC", "cc").split(), "-E", "-P", "-include", "arena/takt_settings.h", "-"]
    text = subprocess.run(command, cwd=ROOT, input=AS_PYTHON, check=True, capture_output=True, text=True)
    group = ("", "")
    for entry in ast.literal_eval(text.stdout.partition("table: ")[2]):
        if len(entry) == 2:
            group = entry
        else:
            yield Setting(*group, *entry)


def takes(table: list[Setting]) -> Iterator[str]:
    for owner, struct in OWNERS.items():
        yield f"static inline void takt_take_{owner}({struct} *to)\n{{\n    (void)to;"
        for row in (row for row in table if row.owner == owner and row.macro):
            kind = {"SWITCH": "COUNT", "SECONDS": "COUNT"}.get(row.kind, row.kind)
            if owner != "config" and row.initial not in ("0", "NULL"):
                yield f"    to->{row.field} = {row.initial};"
            arguments = ", ".join(filter(None, [f"to->{row.field}", row.macro, row.limits]))
            yield f"#ifdef {row.macro}\n    TAKT_TAKE_{kind}({arguments});\n#endif"
        yield "}\n"


def template(table: list[Setting]) -> Iterator[str]:
    macros = {row.flag: row.macro or row.flag for row in table}
    for group, rows in itertools.groupby((row for row in table if row.macro), lambda row: row.group):
        yield f"\n/* ---- {group} ---- */"
        for row in rows:
            text = re.sub(r"--[a-z0-9-]+", lambda flag: macros[flag[0]], row.help)
            if names := [name for _, name in row.words if not name.isdigit()]:
                text += f"; {'one' if row.kind == 'CHOICE' else 'any'} of {', '.join(names)}"
            lines = textwrap.wrap(f"{row.flag}: {text}", 94, break_on_hyphens=False)
            is_unset = row.initial == "0" and (row.kind == "CHOICE" or row.limits.startswith("1,"))
            is_plain = not is_unset and not re.match(r"NULL|\{|TAKT_AUTO|UINT", row.initial)
            yield "\n/* " + "\n * ".join(lines) + " */"
            yield f"// #define {row.macro} {row.initial if is_plain else '...'}"
    yield ""


def flag_tables(shown: Iterator[Setting]) -> Iterator[str]:
    for group, rows in itertools.groupby(shown, lambda row: row.group):
        yield f"\n### {group}\n\n| Flag | Default | Meaning |\n| --- | --- | --- |"
        for row in rows:
            text, _, default = row.help.partition(" (default ")
            default = default.removesuffix(")") or "".join(f"`{w}`" for w, n in row.words if n == row.initial)
            if not default and row.initial[0].isdigit() and (row.initial != "0" or row.kind == "REAL"):
                default = str(int(row.initial) // 1000) if row.kind == "SECONDS" else row.initial
            if row.words:
                words = ", ".join(f"`{word}`" for word, _ in row.words)
                text += f"; {'one' if row.kind == 'CHOICE' else 'any'} of {words}"
            flag = " ".join(filter(None, [row.flag, row.value])).replace("|", "\\|")
            yield f"| `{flag}` | " + re.sub(r"--[a-z0-9-]+", r"`\g<0>`", f"{default} | {text} |").lstrip()
    yield ""


def tune_flags(table: list[Setting]) -> Iterator[str]:
    return flag_tables(row for row in table if row.group == "Night")


def train_flags(table: list[Setting]) -> Iterator[str]:
    return flag_tables(row for row in table if "_COMMANDS" in row.commands and row.group != "Night")


# With a writer for each of a file's marked parts.
FILES: dict[str, list[Callable[[list[Setting]], Iterator[str]]]] = {
    "runtime/include/takt_header_settings.h": [takes],
    "runtime/app/firmware/template.h": [template],
    "docs/cli.md": [tune_flags, train_flags],
}


def main() -> str | None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="change nothing, and fail if a file is stale")
    checks = parser.parse_args().check
    table = list(read_table())
    for name, writers in FILES.items():
        old = (ROOT / name).read_text()
        places = list(WRITTEN.finditer(old))
        if len(places) != len(writers):
            return f"{name} has lost the marks of the part that is written"
        new = old
        for place, lines in reversed(list(zip(places, writers, strict=True))):
            new = new[: place.end(1)] + "\n".join(lines(table)) + "\n" + new[place.end() :]
        if new != old and checks:
            return f"{name} does not follow arena/takt_settings.h; run 'make settings'"
        if new != old:
            (ROOT / name).write_text(new)
    return None


if __name__ == "__main__":
    sys.exit(main())
