"""The options, timer and output format that every suite shares."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple


@dataclass(frozen=True, eq=False)
class BenchmarkContext:
    data_directory: Path | None
    baseline: Path
    postgres: str | None
    seconds: int  # of each load test
    writes: float  # per second, arriving while reads are timed
    size: float  # as a fraction of the full size
    only: list[str]  # words that a row of an accuracy table must have
    without: list[str]  # for `ablation`
    seed: int
    cache_directory: Path  # generated files and trained stores, which a later run may reuse
    scratch_directory: Path
    cleanup: ExitStack  # closed when each run of a suite ends
    final_cleanup: ExitStack  # closed when the process ends

    @property
    def keeps_cache(self) -> bool:
        return self.cache_directory != self.scratch_directory

    def get_dataset_directory(self, name: str) -> Path:
        if not (self.data_directory and (self.data_directory / name).is_dir()):
            raise SystemExit(
                f"--data must name a directory that holds {name}/: see docs/evaluation.md"
            )
        return self.data_directory / name

    def scale_count(self, count: int) -> int:
        return max(int(count * self.size), min(count, 200))

    def is_selected(self, row: str) -> bool:
        return set(self.only) <= set(row.replace("/", " ").split())


def measure_time[Result](work: Callable[[], Result]) -> tuple[float, Result]:
    started = time.perf_counter()
    result = work()
    return time.perf_counter() - started, result


def print_result(label: str, figures: str) -> None:
    print(f"{label:<78} {figures}", flush=True)


class Comparison(NamedTuple):
    label: str
    value: float
    reference: float
    unit: str
    goal: str

    @property
    def ratio(self) -> float:
        return self.value / self.reference

    def print_row(self) -> None:
        figures = f"{self.value:>11,.2f} beside {self.reference:>11,.2f} {self.unit:<10}"
        print_result(
            self.label, f"{figures} {self.ratio:7.2f}x" + (self.goal and f"  goal: {self.goal}")
        )


printed_comparisons: list[Comparison] = []


def print_comparison(label: str, value: float, reference: float, unit: str, goal: str = "") -> None:
    """Print two figures and their ratio, and record them for the median of repeated runs."""
    printed_comparisons.append(Comparison(label, value, reference, unit, goal))
    printed_comparisons[-1].print_row()
