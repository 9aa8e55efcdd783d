"""Runs one loom model at a time, with or without a planted bug."""

import os
import signal
import subprocess
import sys
import time
from enum import Enum, auto
from functools import cache
from typing import NamedTuple

from planting import VARIABLE, Mutant

TIMEOUT_SECONDS = 600
# As by the kernel when memory runs out, which says nothing of the bug.
STOPPED_FROM_OUTSIDE = {signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGXCPU}
PREFIX = "models::"
OWN_BOUND = "own"
# Most bugs show with one preemption, which takes a small part of a model's time.
BOUNDS = ["1", "2", OWN_BOUND]


class Trial(NamedTuple):
    """A model, explored up to a number of preemptions."""

    model: str
    bound: str


class Outcome(Enum):
    """A crash is a failure. Running out of time is not."""

    PASSED = auto()
    FAILED = auto()
    TIMED_OUT = auto()


class Models:
    """The test program, built from the source that holds every mutant."""

    def __init__(self, program: str) -> None:
        self._program = program
        listing = subprocess.check_output([program, "--list", "--format=terse"], text=True)
        tests = [line.removesuffix(": test") for line in listing.splitlines()]
        self.names = [test.removeprefix(PREFIX) for test in tests if test.startswith(PREFIX)]
        self.seconds_unmutated = cache(self._seconds_unmutated)

    def run(self, trial: Trial, mutant: Mutant | None, seconds: float = TIMEOUT_SECONDS) -> Outcome:
        """Run a trial for at most `seconds`."""
        environment = {
            name: value for name, value in os.environ.items() if not name.startswith("LOOM_")
        }
        environment |= {"RUST_BACKTRACE": "0", VARIABLE: str(mutant.number) if mutant else ""}
        if trial.bound != OWN_BOUND:
            environment["LOOM_MAX_PREEMPTIONS"] = trial.bound
        command = [self._program, "--exact", PREFIX + trial.model]
        try:
            result = subprocess.run(command, env=environment, capture_output=True, timeout=seconds)
        except subprocess.TimeoutExpired:
            return Outcome.TIMED_OUT
        if b"running 1 test" not in result.stdout or -result.returncode in STOPPED_FROM_OUTSIDE:
            sys.exit(f"error: {trial.model} did not start, or was stopped from outside")
        return Outcome.FAILED if result.returncode else Outcome.PASSED

    def catches(self, trial: Trial, mutant: Mutant, seconds: float = TIMEOUT_SECONDS) -> bool:
        """Whether the trial fails with the bug, though it passes without."""
        if trial.model not in self.names or self.run(trial, mutant, seconds) is not Outcome.FAILED:
            return False
        self.seconds_unmutated(trial)
        return True

    def search(self, mutant: Mutant) -> Trial | None:
        """Return a trial that catches the bug, trying the cheap ones first."""
        names = sorted(self.names, key=lambda name: self.seconds_unmutated(Trial(name, BOUNDS[0])))
        trials = (Trial(name, bound) for bound in BOUNDS for name in names)
        return next((trial for trial in trials if self.catches(trial, mutant)), None)

    def _seconds_unmutated(self, trial: Trial) -> float:
        start = time.monotonic()
        if self.run(trial, None) is not Outcome.PASSED:
            sys.exit(f"error: {trial.model} does not pass with no bug planted")
        return time.monotonic() - start
