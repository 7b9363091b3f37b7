"""Times pieces of work beside each other, in alternating runs, and prints their ratio."""

import re
import statistics
import time
from argparse import Namespace
from collections.abc import Callable
from dataclasses import dataclass

from harness.database import Database


@dataclass(frozen=True)
class Work:
    """`run` must return `expected`, so that work that was not done cannot look fast."""

    name: str
    run: Callable[[], object]
    expected: object
    prepare: Callable[[], object] = lambda: None


@dataclass(frozen=True)
class Target:
    """At least so many times faster or, as a cost, at most so many times the time."""

    ratio: float | None = None
    is_cost: bool = False


FASTER = Target()
COST = Target(is_cost=True)


def at_most(ratio: float) -> Target:
    return Target(ratio, is_cost=True)


def duration(seconds: float) -> str:
    for unit, size in [("s", 1.0), ("ms", 1e-3), ("µs", 1e-6), ("ns", 1e-9)]:
        if seconds >= size or unit == "ns":
            break
    return f"{seconds / size:#.3g}".rstrip(".").replace("1.00e+03", "1000") + f" {unit}"


class Bench:
    def __init__(self, db: Database, options: Namespace) -> None:
        self.db = db
        self.options = options
        self.rows: int = options.rows
        self._has_header = False

    def wants(self, name: str) -> bool:
        return re.search(self.options.only, name) is not None

    def query(self, name: str, sql: str, expected: object) -> Work:
        return Work(name, lambda: self.db.value(sql), expected)

    def count(self, name: str, table: str, condition: str, expected: int) -> Work:
        return self.query(name, f"SELECT count(*) FROM {table} WHERE {condition}", expected)

    def _clock(self) -> float:
        if not self.options.cpu:
            return time.perf_counter()
        return time.process_time() + self.db.cpu_seconds()

    def once(self, work: Work) -> float:
        work.prepare()
        start = self._clock()
        result = work.run()
        seconds = self._clock() - start
        if result != work.expected:
            raise RuntimeError(f"{work.name} gave {result!r}, not {work.expected!r}")
        return seconds

    def medians(self, *works: Work) -> list[float]:
        """The first round warms the caches, and does not count."""
        rounds = [[self.once(work) for work in works] for _ in range(self.options.runs + 1)]
        return [statistics.median(times) for times in zip(*rounds[1:], strict=True)]

    def compare(self, ours: Work, beside: Work, rows: int, target: Target = FASTER) -> None:
        if self.wants(ours.name):
            our_time, their_time = self.medians(ours, beside)
            self.report(ours.name, our_time / rows, beside.name, their_time / rows, target)

    def alone(self, work: Work, rows: int = 1) -> None:
        if self.wants(work.name):
            self.print(work.name, duration(self.medians(work)[0] / rows))

    def report(self, name: str, ours: float, beside: str, theirs: float, target: Target) -> None:
        ratio = ours / theirs if target.is_cost else theirs / ours
        verdict = ""
        if target.ratio is not None:
            is_met = ratio <= target.ratio if target.is_cost else ratio >= target.ratio
            verdict = f"{target.ratio:.3g}x" + ("" if is_met else ", **missed**")
        figure = f"{ratio:.3g}x " + ("the time" if target.is_cost else "faster")
        self.print(name, duration(ours), beside, duration(theirs), figure, verdict)

    def print(self, *cells: str) -> None:
        if not self._has_header:
            self._has_header = True
            self.print("Work", "Each", "Beside", "Each", "Ratio", "Target")
            self.print("---", "---:", "---", "---:", "---", "---")
        print("| " + " | ".join([*cells, *[""] * (6 - len(cells))]) + " |", flush=True)
