"""Fails if the modules of a crate import each other in a circle.

Usage: circles.py FOLDER...   (each the `src` of a crate)

The modules compared are those at the top of a crate, each with all that is inside it: within one, a type and its
helpers may know each other. A module depends on the one that defines each name that it uses, however many re-exports
lie between.
"""

import re
import sys
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from pathlib import Path

Name = tuple[str, ...]

NOT_CODE = re.compile(
    r"""//[^\n]*|/\*.*?\*/|\bb?r(\#*)".*?"\1|"(?:\\.|[^"\\])*"|'(?:\\.[^']*|[^'\\])'""", re.DOTALL
)
USE = re.compile(r"(pub(?:\([^)]*\))?\s+)?\buse\s+([^;<]+);")
PATH = re.compile(r"(?<![\w:])\w+(?:::\w+)+")
# Its `super` is the file itself.
INLINE_MODULE = re.compile(r"^(?:pub(?:\([^)]*\))? )?mod \w+ \{$.*?^\}", re.DOTALL | re.MULTILINE)


def leaves(tree: str) -> Iterator[tuple[Name, str]]:
    """Each path in the tree of a `use`, with the name that it binds."""
    stack: list[list[str]] = [[]]
    path: list[str] = []
    for token in [*re.findall(r"\w+|[{},*]", tree), ","]:
        if token == "{":
            stack.append(stack[-1] + path)
            path = []
        elif token in ",}":
            if path:
                whole = stack[-1] + (path[:-2] if "as" in path else path)
                whole = whole[:-1] if whole[-1] == "self" else whole
                yield tuple(whole), path[-1] if "as" in path else whole[-1]
            path = []
            if token == "}":
                stack.pop()
        else:
            path.append(token)


class Module:
    def __init__(self, file: Path) -> None:
        code = NOT_CODE.sub(" ", file.read_text())
        code = INLINE_MODULE.sub(lambda inline: inline.group().replace("super::", "self::"), code)
        self.bound: dict[str, Name] = {}
        self.used: list[Name] = []
        body = USE.sub("", code)
        words = set(re.findall(r"\w+", re.sub(r"\bmod \w+;", "", body)))
        for is_public, tree in USE.findall(code):
            for path, name in leaves(tree):
                self.bound[name] = path
                if not is_public or name in words:
                    self.used.append(path)
        self.used += [tuple(path.split("::")) for path in PATH.findall(body)]


class Crate:
    def __init__(self, source: Path) -> None:
        self.modules: dict[Name, Module] = {}
        for file in sorted(source.rglob("*.rs")):
            parts = file.relative_to(source).with_suffix("").parts
            is_root = parts[-1] == "mod" or parts == ("lib",)
            if parts != ("main",):
                self.modules[parts[:-1] if is_root else parts] = Module(file)

    def home(self, start: Name, path: Name, depth: int = 0) -> Name | None:
        """The module that defines `path` as seen from `start`, unless that is in another crate."""
        here = start
        for position, step in enumerate(path):
            bound = self.modules[here].bound if here in self.modules else {}
            if step in ("crate", "super", "self"):
                here = {"crate": (), "super": here[:-1], "self": here}[step]
            elif (*here, step) in self.modules:
                here = (*here, step)
            elif step in bound and depth < len(self.modules):
                return self.home(here, bound[step] + path[position + 1 :], depth + 1)
            else:
                return here if position > 0 else None
        return here

    def imports(self) -> Iterator[tuple[str, str]]:
        """Each use of one top module by another."""
        for name, module in self.modules.items():
            for path in module.used:
                target = self.home(name, path)
                if name and target and target[0] != name[0]:
                    yield name[0], target[0]

    def circles(self) -> Iterator[list[str]]:
        graph: dict[str, set[str]] = {}
        for user, used in self.imports():
            graph.setdefault(user, set()).add(used)
        while True:
            try:
                TopologicalSorter({user: sorted(used) for user, used in graph.items()}).prepare()
                return
            except CycleError as error:
                circle: list[str] = error.args[1][::-1]
                for user, used in pairwise(circle):
                    graph[user].discard(used)
                yield circle


def main(folders: list[str]) -> int:
    found = 0
    for folder in folders:
        crate = Crate(Path(folder))
        if not crate.modules:
            sys.exit(f"{folder} holds no modules")
        for circle in crate.circles():
            print(f"{folder}: import circle: {' -> '.join(circle)}")
            found += 1
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
