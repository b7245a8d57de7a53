"""A library's call graph and stack frames, from what gcc writes beside each object when given
-fcallgraph-info=su -fdump-tree-optimized-lineno -fdump-ipa-cgraph.

A call through a pointer is taken to reach every function of that type whose address is taken.
"""

import re
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from pathlib import Path

NODE = re.compile(r'^node: \{ title: "([^"]+)" label: "[^"]*\\n(\d+) bytes \(([a-z,]+)\)', re.MULTILINE)
EDGE = re.compile(r'^edge: \{ sourcename: "([^"]+)" targetname: "([^"]+)"', re.MULTILINE)
ADDRESS_TAKEN = re.compile(
    r"^(\S+)/\d+ \(.*\n  Type: function.*\n(?:  .*\n)*?  Address is taken", re.MULTILINE
)
BODY = re.compile(r"^;; Function \S+ \(([^,]+),.*?^([^\n]+)\n\{\n(.*?)^\}", re.MULTILINE | re.DOTALL)
# In a body: `[file:1:2] _3 = callee_4(D) (_5, 0);`. Only a pointer's name ends in a version number.
CALL = re.compile(r"^  (?:\[\S+\] )*(?:.* = )?(([\w.$]*)_\d+)(?:\(D\))? \(", re.MULTILINE)
POINTER = r"([\w *]+?) ?\(\*[^()]*\) \(((?:[^()]|\([^()]*\))*)\) (?:const )?"
THREAD_TYPE = "void*(void*)"
PCRE2_CALLBACK_TYPES = {"void*(number,void*)", "void(void*,void*)"}


class Unbounded(Exception):
    """The stack has no worst case that can be told from the graph."""


@dataclass
class Function:
    frame_bytes: int
    type: str = ""
    calls: set[str] = field(default_factory=set)
    called_types: set[str] = field(default_factory=set)


def plain(declaration: str) -> str:
    """A type without what may be spelled in two ways: numbers are all alike, and so are pointers to them."""
    stars = "*" * declaration.count("*")
    if "(" in declaration:
        return "function*"
    named = re.search(r"\b(?:struct|union) \w+|\bvoid\b|\b_Bool\b", declaration)
    return (named[0] if named else "number") + stars


def function_type(result: str, parameters: str) -> str:
    while re.search(r"\([^()]*\)", parameters):
        parameters = re.sub(r"\([^()]*\)", "@", parameters)
    listed = [p.replace("@", "(") for p in parameters.split(",") if p.strip() not in ("", "void")]
    return f"{plain(result)}({','.join(map(plain, listed))})"


def called_types(name: str, heading: str, body: str, direct: set[str]) -> set[str]:
    types = set()
    for version, variable in CALL.findall(body):
        for pointer in filter(None, (version, variable)):
            if declared := re.search(POINTER + re.escape(pointer) + r"[;,)]", heading + "\n" + body):
                types.add(function_type(declared[1], declared[2]))
                break
        else:
            if version not in direct and not version.startswith((".", "__")):
                raise Unbounded(f"{name} calls through {version}, whose type cannot be read")
    return types


def read_object(stem: Path, functions: dict[str, Function], taken: set[str]) -> None:
    """gcc names a static function `file.c:name`, and an exported one `name`."""

    def dump(suffix: str) -> str:
        return "".join(path.read_text() for path in stem.parent.glob(f"{stem.name}.c.*.{suffix}"))

    graph = stem.with_suffix(".ci").read_text()
    titles = {}
    for title, frame_bytes, kind in NODE.findall(graph):
        if kind == "dynamic":
            raise Unbounded(f"{title} has a variable-length array or calls alloca")
        functions[title] = Function(int(frame_bytes))
        titles[title.rpartition(":")[2]] = title
    for caller, callee in EDGE.findall(graph):
        functions[caller].calls.add(callee)
    taken.update(titles.get(name, name) for name in ADDRESS_TAKEN.findall(dump("cgraph")))

    for name, heading, body in BODY.findall(dump("optimized") if titles else ""):
        function = functions[titles[name]]
        result, _, parameters = heading.partition(" (")
        function.type = function_type(result.rpartition(" ")[0], parameters[:-1])
        if "__indirect_call" in function.calls:
            direct = {callee.rpartition(":")[2] for callee in function.calls}
            function.called_types = called_types(titles[name], heading, body, direct)
    for title in titles.values():
        if "__indirect_call" in functions[title].calls and not functions[title].called_types:
            raise Unbounded(f"{title} calls through a pointer whose type cannot be read")


class CallGraph:
    """Calls that leave the library, to libc or to its user's callbacks, count as no bytes."""

    def __init__(self, stems: list[Path]) -> None:
        self.functions: dict[str, Function] = {}
        taken: set[str] = set()
        for stem in stems:
            read_object(stem, self.functions, taken)

        targets: dict[str, set[str]] = {}
        for name in taken & self.functions.keys():
            targets.setdefault(self.functions[name].type, set()).add(name)
        self.threads = sorted(targets.get(THREAD_TYPE, ()))
        named = set().union(*(f.calls for f in self.functions.values()))
        # gcc reports no frame for an alias, which is what it can make of two equal functions.
        if frameless := [name for name in named - self.functions.keys() if ":" in name]:
            raise Unbounded(f"{min(frameless)} is called, but has no frame in the graph")
        # A cast between function types would hide a call, and shows as a function that nothing reaches.
        called = {THREAD_TYPE, *PCRE2_CALLBACK_TYPES}.union(
            *(f.called_types for f in self.functions.values())
        )
        for type_ in sorted(targets.keys() - called):
            if unreached := targets[type_] - named:
                raise Unbounded(f"the address of {min(unreached)} is taken, but nothing calls a {type_}")

        self.callees = {
            name: (f.calls & self.functions.keys()).union(*(targets.get(t, ()) for t in f.called_types))
            for name, f in self.functions.items()
        }
        self.worst_bytes: dict[str, int] = {}
        for name in self.callees_first():
            below = max((self.worst_bytes[callee] for callee in self.callees[name]), default=0)
            self.worst_bytes[name] = self.functions[name].frame_bytes + below

    def callees_first(self) -> list[str]:
        try:
            return list(TopologicalSorter(self.callees).static_order())
        except CycleError as error:
            cycle = error.args[1][::-1]
            steps = (f" {'->' if b in self.functions[a].calls else '~>'} {b}" for a, b in pairwise(cycle))
            raise Unbounded(f"recursion: {cycle[0]}{''.join(steps)}  (~> is through a pointer)") from None

    def deepest_path(self, name: str) -> list[str]:
        path = [name]
        while callees := self.callees[path[-1]]:
            path.append(max(sorted(callees), key=self.worst_bytes.__getitem__))
        return path
