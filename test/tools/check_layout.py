"""Checks that takt's files use one another only down the layout, and in no circle.

A file uses what it includes, and the files that define the symbols which its object needs."""

import argparse
import graphlib
import itertools
import os
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

ROOMS = {
    "arena": {"arena"},
    "sched": {"arena", "sched"},
    "board": {"arena", "board"},
    "io": {"arena", "io"},
    "runtime": {"arena", "sched", "board", "io", "runtime"},
}
# A room's subfolders, lowest first, above the files that lie in the room itself. Those that are
# joined by a bar do not use each other.
FLOORS = {
    "sched": "schedule planner compiler picture",
    "board": "hub host cuda|blank",
    "io": "disk format swap tensors checkpoint history page data tokenizer template examples",
    "runtime": "model data strategy compile ranks execute state tasks report seal models tune include "
    "app/run app/cli|app/firmware",
}
# These see the library as a user's program does.
GUESTS = ("runtime/models/", "runtime/app/")
INCLUDE = re.compile(r'\s*#\s*include\s*(["<])([^">]+)[">]')

Use = tuple[str, str, str]  # a file, the file that it uses, and how


def is_public(path: str) -> bool:
    return re.fullmatch(r"takt(_\w+)?\.h", os.path.basename(path)) is not None


def floor_of(path: str) -> tuple[int, str] | None:
    room, _, rest = path.partition("/")
    for height, names in enumerate(FLOORS.get(room, "").split(), 1):
        for name in names.split("|"):
            if rest.startswith(f"{name}/"):
                return height, f"{room}/{name}/"
    return None if "/" in rest else (0, f"{room}/")


def against_layout(source: str, target: str) -> str | None:
    room = source.partition("/")[0]
    if target.partition("/")[0] not in ROOMS[room]:
        return f"{room}/ may use only {', '.join(sorted(ROOMS[room]))}"
    own, other = floor_of(source), floor_of(target)
    if own and other and target.startswith(f"{room}/") and own != other and own[0] <= other[0]:
        return f"{other[1]} is not below {own[1]}"
    return None


def against_privacy(source: str, written: str, target: str) -> str | None:
    if is_public(source) and not (is_public(target) and "/" not in written):
        return "a public header includes only public headers, by bare name"
    for guest in GUESTS:
        if source.startswith(guest) and not target.startswith(guest) and not is_public(target):
            return f"{guest} uses public headers only"
    return None


def includes(root: Path, sources: list[str], faults: list[str]) -> Iterator[Use]:
    public = {os.path.basename(source): source for source in sources if is_public(source)}
    for source in sources:
        for number, line in enumerate((root / source).read_text().splitlines(), 1):
            if not (match := INCLUDE.match(line)):
                continue
            quote, written = match.groups()
            how = f"{source}:{number}: includes {written}"
            places = [f"{os.path.dirname(source)}/{written}", written, public.get(written, "")]
            target = next((p for p in map(os.path.normpath, places) if (root / p).is_file()), None)
            if not target:
                faults += [f"{how}: no such header; name it by its path from the root"] * (quote == '"')
            elif reason := against_privacy(source, written, target):
                faults.append(f"{how}: {reason}")
            else:
                yield source, target, how


def calls(objects: Path, sources: list[str]) -> Iterator[Use]:
    built = {str(objects / f"{source[:-2]}.o"): source for source in sources if source.endswith(".c")}
    command = [os.environ.get("NM", "nm"), "-APg", *filter(os.path.exists, built)]
    table = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    rows = [(built[file], name, kind) for file, name, kind in re.findall(r"(?m)^(.*): (\S+) (\w)", table)]
    homes: dict[str, list[str]] = {}
    for source, name, kind in rows:
        if kind != "U":
            homes.setdefault(name, []).append(source)
    for source, name, kind in rows:
        # board.h is the port, which everyone reaches a board through.
        if kind == "U" and name in homes and not name.startswith("takt_board_"):
            # Two programs may define one name, and a program may replace a weak default.
            home = next((h for h in homes[name] if not against_layout(source, h)), homes[name][0])
            yield source, home, f"{source}: uses {name} of {home}"


def circles(uses: list[Use]) -> Iterator[str]:
    """A source file and the header of its name count as one."""
    graph: dict[str, dict[str, str]] = {}
    for source, target, how in uses:
        user, used = (os.path.splitext(path)[0] for path in (source, target))
        if user != used:
            graph.setdefault(user, {})[used] = how
    while True:
        try:
            graphlib.TopologicalSorter(graph).prepare()
            return
        except graphlib.CycleError as error:
            ring = error.args[1][::-1]
            steps = [graph[user].pop(used) for user, used in itertools.pairwise(ring)]
            yield "\n    ".join(["a circle:", *steps])


def check(root: Path, objects: Path | None) -> list[str]:
    found = (path for room in ROOMS for path in (root / room).rglob("*.[ch]"))
    sources = sorted(str(path.relative_to(root)) for path in found)
    faults = [f"{source}: the layout has no such folder" for source in sources if not floor_of(source)]
    uses = [*includes(root, sources, faults), *(calls(objects, sources) if objects else ())]
    faults += [f"{how}: {why}" for source, target, how in uses if (why := against_layout(source, target))]
    return [*faults, *circles(uses)] if sources else [f"{root}: no sources found"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path)
    parser.add_argument("objects", type=Path, nargs="?", help="where the sources were compiled to")
    arguments = parser.parse_args()
    sys.exit("\n".join(check(arguments.root, arguments.objects)) or 0)
