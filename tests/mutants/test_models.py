"""What counts as a caught bug, shown on a program that stands in for the models."""

import tempfile
import unittest
from pathlib import Path

from models import Models, Trial
from planting import VARIABLE, Mutant

MUTANT = Mutant(number=7, name="a bug", path=Path(), line=1, span=(0, 0), replacement="")


def is_caught(with_bug: str, without_bug: str = "true", started: int = 1) -> bool:
    """Try a model that runs these shell commands."""
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder) / "models"
        program.write_text(
            f"""#!/bin/sh
            [ "$1" != --list ] || exec echo 'models::race: test'
            echo running {started} test
            if [ "${VARIABLE}" = {MUTANT.number} ]; then {with_bug}; else {without_bug}; fi"""
        )
        program.chmod(0o700)
        return Models(str(program)).catches(Trial("race", "1"), MUTANT, seconds=2)


class Catching(unittest.TestCase):
    def test_a_failure_or_a_crash_counts(self) -> None:
        self.assertTrue(is_caught("exit 101"))
        self.assertTrue(is_caught("ulimit -c 0; kill -ABRT $$"))

    def test_a_pass_or_a_time_out_does_not(self) -> None:
        self.assertFalse(is_caught("true"))
        self.assertFalse(is_caught("exec sleep 60"))

    def test_a_failure_that_says_nothing_of_the_bug_is_an_error(self) -> None:
        with self.assertRaisesRegex(SystemExit, "stopped from outside"):
            is_caught("kill -KILL $$")
        with self.assertRaisesRegex(SystemExit, "did not start"):
            is_caught("exit 101", started=0)
        with self.assertRaisesRegex(SystemExit, "no bug planted"):
            is_caught("exit 101", without_bug="exit 101")
