"""Finds the places to mutate, and rewrites a copy of the source so that it holds every mutant.

Each place becomes a branch on the variable WARPSLAB_MUTANT, so one build serves all the mutants.
"""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from catalogue import EXPLAINED, LOGIC, ORDERINGS, Bug

SOURCE = Path("gpu-kernels/src")
VARIABLE = "WARPSLAB_MUTANT"

# No model runs these: the native platforms, the GPU's panic handler, and the host crate's kernels.
NOT_MODELLED = (
    "platform/cpu",
    "platform/ptx",
    "platform/kernel",
    "platform/compiler",
    "platform/grid",
    "platform/panic",
    "gather/",
    "kernels/",
)

# Comments, imports and unit tests.
NOT_CODE = re.compile(
    r"//[^\n]*|^use [^;]*;|^#\[cfg\(test\)\]\nmod \w+ \{.*", re.MULTILINE | re.DOTALL
)
FUNCTION = re.compile(r"\b(const )?fn (\w+)")

SWITCH = f"""
fn is_mutant(number: usize) -> bool {{
    extern crate std;
    static CHOSEN: std::sync::LazyLock<Option<usize>> =
        std::sync::LazyLock::new(|| std::env::var("{VARIABLE}").ok()?.parse().ok());
    *CHOSEN == Some(number)
}}
"""


class StaleCatalogueError(Exception):
    """The catalogue no longer fits the source."""


class Mutant(NamedTuple):
    """One bug in one place."""

    number: int
    name: str
    path: Path
    line: int
    span: tuple[int, int]
    replacement: str


def find_mutants(root: Path) -> list[Mutant]:
    """Return every mutant of the source under `root`, in the order of the source."""
    bugs = ORDERINGS + [bug._replace(pattern=_literal(bug.pattern)) for bug in LOGIC]
    mutants: list[Mutant] = []
    names: Counter[str] = Counter()
    unused = set(bugs)
    for path, code in _modelled_code(root):
        places = [(match, bug) for bug in bugs for match in re.finditer(bug.pattern, code)]
        for match, bug in sorted(places, key=lambda place: place[0].span()):
            unused.discard(bug)
            name = _name(code, match.start(), bug)
            names[name] += 1
            name += f" #{names[name]}" if names[name] > 1 else ""
            line = code.count("\n", 0, match.start()) + 1
            mutants.append(Mutant(len(mutants), name, path, line, match.span(), bug.replacement))

    problems = [f"'{bug.name}' matches nothing" for bug in bugs if bug in unused]
    found = {mutant.name for mutant in mutants}
    problems += [
        f"'{name}' is explained, but is no mutant" for name in EXPLAINED if name not in found
    ]
    if problems:
        raise StaleCatalogueError("; ".join(problems))
    return mutants


def planted_sources(root: Path, mutants: list[Mutant]) -> dict[Path, str]:
    """Return the new text of each file that has to change."""
    sources = {}
    for path, in_file in groupby(mutants, key=lambda mutant: mutant.path):
        sources[path] = _plant((root / path).read_text(), list(in_file))
    crate_root = SOURCE / "lib.rs"
    text = sources.get(crate_root, (root / crate_root).read_text())
    sources[crate_root] = "#![allow(unused_parens, unused_braces)]" + text + SWITCH
    return sources


def _plant(text: str, mutants: list[Mutant]) -> str:
    planted, done = "", 0
    for (start, end), alike in groupby(mutants, key=lambda mutant: mutant.span):
        here = list(alike)
        if start < done:
            raise StaleCatalogueError(f"'{here[0].name}' overlaps the mutant before it")
        planted += text[done:start]
        # The branch is taken at run time.
        function = list(FUNCTION.finditer(planted))[-1]
        planted = planted[: function.start()] + planted[function.start() :].removeprefix("const ")
        arms = "".join(f"if crate::is_mutant({m.number}) {{ {m.replacement} }} else " for m in here)
        planted += f"({arms}{{ {text[start:end]} }})"
        done = end
    return planted + text[done:]


def _modelled_code(root: Path) -> Iterator[tuple[Path, str]]:
    """Yield each file with all that is not code blanked out."""
    for path in sorted((root / SOURCE).rglob("*.rs")):
        if not path.relative_to(root / SOURCE).as_posix().startswith(NOT_MODELLED):
            code = NOT_CODE.sub(lambda match: re.sub(r"\S", " ", match[0]), path.read_text())
            yield path.relative_to(root), code


def _literal(fragment: str) -> str:
    return r"\s*".join(re.escape(token) for token in re.findall(r"\w+|\S", fragment))


def _name(code: str, offset: int, bug: Bug) -> str:
    return f"{list(FUNCTION.finditer(code, 0, offset))[-1][2]}: {bug.name}"
