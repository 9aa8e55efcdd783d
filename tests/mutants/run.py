"""Plants bugs in a copy of the allocator, one at a time, and fails unless a model catches each."""

# catalogue.py finds every acquire, release, fence and warp barrier by pattern, so a new one needs a
# model too. It also has the logic errors, and explains each ordering that loom cannot show to be
# needed.
#
# catchers.csv records the model that catches each bug. `./x test mutants` tries only that one.
# `./x mutants` then searches the others and updates the file, so run it after changing the allocator
# or a model. A time-out does not count as a catch, nor does a model that fails with no bug planted.

import argparse
import csv
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from catalogue import EXPLAINED
from models import Models, Trial
from planting import Mutant, StaleCatalogueError, find_mutants, planted_sources

ROOT = Path(__file__).resolve().parents[2]
# For each mutant, the trial that caught it last.
CATCHERS = Path(__file__).with_name("catchers.csv")


def copy_tree(copy: Path, changed: dict[Path, str]) -> None:
    """Make `copy` the working tree with `changed` files, touching only what differs."""
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    names = subprocess.check_output(listing, cwd=ROOT, text=True).split("\0")
    paths = {Path(name) for name in names if (ROOT / name).is_file()}
    for old in copy.rglob("*"):
        if old.is_file() and old.relative_to(copy) not in paths:
            old.unlink()
    for path in paths:
        content = changed[path].encode() if path in changed else (ROOT / path).read_bytes()
        target = copy / path
        if not target.exists() or target.read_bytes() != content:
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes(content)


def build(folder: Path) -> str:
    """Return the program that runs the models."""
    command = ["cargo", "test", "--locked", "--package=warpslab-loom", "--no-run"]
    command += ["--message-format=json-render-diagnostics", f"--target-dir={folder / 'build'}"]
    result = subprocess.run(
        command,
        cwd=folder / "source",
        stdout=subprocess.PIPE,
        text=True,
        check=False,
    )
    if result.returncode != 0:
        sys.exit(f"error: the mutated source in {folder / 'source'} does not compile")
    messages = map(json.loads, result.stdout.splitlines())
    return str(next(filter(None, (message.get("executable") for message in messages))))


def read_catchers() -> dict[str, Trial]:
    """Return the recorded trial for each mutant's name."""
    with CATCHERS.open(newline="") as file:
        return {row["mutant"]: Trial(row["model"], row["bound"]) for row in csv.DictReader(file)}


def write_catchers(catchers: dict[str, Trial]) -> None:
    """Replace the record."""
    with CATCHERS.open("w", newline="") as file:
        rows = sorted((name, *trial) for name, trial in catchers.items())
        csv.writer(file, lineterminator="\n").writerows([("mutant", *Trial._fields), *rows])


def describe(mutant: Mutant) -> str:
    """Name a mutant and its place."""
    return f"{mutant.name} ({mutant.path.name}:{mutant.line})"


def try_mutants(models: Models, mutants: list[Mutant], may_search: bool) -> dict[str, Trial]:
    """Print each mutant's fate, and return the trial for each that was caught."""
    recorded, caught = read_catchers(), {}

    def catcher(mutant: Mutant) -> Trial | None:
        if (trial := recorded.get(mutant.name)) and models.catches(trial, mutant):
            return trial
        return models.search(mutant) if may_search else None

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for mutant, trial in zip(mutants, pool.map(catcher, mutants), strict=True):
            if trial:
                caught[mutant.name] = trial
                print(f"caught    {describe(mutant)} by {trial.model}", flush=True)
            else:
                print(f"SURVIVED  {describe(mutant)}", flush=True)
    return caught


def main() -> None:
    """Run the command."""
    parser = argparse.ArgumentParser(prog="./x mutants", description=__doc__)
    parser.add_argument(
        "names", nargs="*", help="only mutants whose name contains one of these, even if explained"
    )
    parser.add_argument(
        "--list", action="store_true", help="only check that the catalogue fits the source"
    )
    parser.add_argument(
        "--recorded", action="store_true", help="try only the model that catchers.csv names"
    )
    arguments = parser.parse_args()
    try:
        mutants = find_mutants(ROOT)
        sources = planted_sources(ROOT, mutants)
    except StaleCatalogueError as error:
        sys.exit(f"error: update tests/mutants/catalogue.py: {error}")

    if arguments.names:
        chosen = [m for m in mutants if any(name in m.name for name in arguments.names)]
        if not chosen:
            sys.exit("error: no mutant has such a name; --list shows them")
    else:
        chosen = [mutant for mutant in mutants if mutant.name not in EXPLAINED]
        for mutant in mutants:
            if mutant.name in EXPLAINED:
                print(f"explained {describe(mutant)}: {EXPLAINED[mutant.name]}")
    if arguments.list:
        print(*(f"to catch  {describe(mutant)}" for mutant in chosen), sep="\n")
        return

    folder = (ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "mutants").resolve()
    copy_tree(folder / "source", sources)
    caught = try_mutants(Models(build(folder)), chosen, may_search=not arguments.recorded)
    print(f"{len(caught)} of {len(chosen)} mutants caught")
    if not arguments.recorded:
        wanted = {mutant.name for mutant in mutants} - set(EXPLAINED)
        known = read_catchers() | caught
        write_catchers({name: trial for name, trial in known.items() if name in wanted})
    if len(caught) < len(chosen):
        if arguments.recorded:
            sys.exit("error: run ./x mutants to find the models that catch these, and commit them")
        sys.exit("error: add a model that needs the code, remove it, or explain it in catalogue.py")


if __name__ == "__main__":
    main()
