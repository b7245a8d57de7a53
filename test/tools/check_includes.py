"""Checks that every #include under a checkout follows the arrows between takt's folders."""

import os
import re
import sys
from pathlib import Path

ARROWS = {
    "arena": {"arena"},
    "sched": {"arena", "sched"},
    "board": {"arena", "board"},
    "io": {"arena", "io"},
    "runtime": {"arena", "sched", "board", "io", "runtime"},
}
# These see takt as a user's program does.
GUESTS = ("runtime/cli/", "runtime/firmware/", "runtime/llama/")
INCLUDE = re.compile(r'\s*#\s*include\s*(["<])([^">]+)[">]')


def is_public(path: str) -> bool:
    return re.fullmatch(r"takt(_\w+)?\.h", os.path.basename(path)) is not None


def breach(source: str, written: str, target: str) -> str | None:
    room = source.split("/")[0]
    if target.split("/")[0] not in ARROWS[room]:
        return f"{room}/ may include only {', '.join(sorted(ARROWS[room]))}"
    if is_public(source) and not (is_public(target) and "/" not in written):
        return "a public header includes only public headers, by bare name"
    for guest in GUESTS:
        if source.startswith(guest) and not target.startswith(guest) and not is_public(target):
            return f"{guest} uses public headers only"
        if target.startswith(guest) and not source.startswith(guest) and not is_public(target):
            return f"that header belongs to {guest}"
    return None


def check(root: Path) -> list[str]:
    files = {str(p.relative_to(root)) for room in [*ARROWS, "test"] for p in (root / room).rglob("*.*")}
    sources = sorted(f for f in files if f.endswith((".c", ".h", ".inc")) and not f.startswith("test/"))
    public = {os.path.basename(source): source for source in sources if is_public(source)}
    faults = [] if sources else [f"{root}: no sources found"]
    for source in sources:
        for number, line in enumerate((root / source).read_text().splitlines(), 1):
            match = INCLUDE.match(line)
            if not match:
                continue
            quote, written = match.groups()
            places = [f"{os.path.dirname(source)}/{written}", written, public.get(written, "")]
            target = next((p for p in map(os.path.normpath, places) if p in files), None)
            if target:
                reason = breach(source, written, target)
            else:
                reason = "no such header; name it by its path from the root" if quote == '"' else None
            if reason:
                faults.append(f"{source}:{number}: includes {written}: {reason}")
    return faults


if __name__ == "__main__":
    sys.exit("\n".join(check(Path(sys.argv[1]))) or 0)
