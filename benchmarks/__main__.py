"""Run benchmark suites: `make bench ARGS="lists routes --data DIRECTORY"`.

docs/performance.md describes them.
"""

import argparse
import random
import tempfile
from contextlib import ExitStack
from functools import partial
from importlib import import_module
from operator import attrgetter
from pathlib import Path

from benchmarks.context import BenchmarkContext, measure_time, printed_comparisons
from benchmarks.peers import BASELINE_SERVER

# Suite NAME is the function `run_NAME` of its module.
SUITES = {
    "serving": ("lists", "write_read", "single_writes", "batch_writes", "impressions"),
    "latency": (
        "list_options",
        "trending",
        "long_history",
        "model_swap",
        "cancellation",
        "recount",
    ),
    "scale": (
        "catalogue_size",
        "recall",
        "batch_recommend",
        "data_size",
        "text_features",
        "dask",
        "startup",
    ),
    "filters": ("filters",),
    "pages": ("pages", "audience"),
    "variants": ("variants",),
    "item_deletion": ("item_deletion",),
    "routes": ("routes",),
    "fitting": ("factors", "myfm", "neighbours"),
    "retraining": ("retrain", "incremental", "guests"),
    "item_knn": ("knn",),
    "accuracy": ("ratings", "timeline"),
    "store_age": ("store_age",),
    "ablation": ("ablation",),
    "coupling": ("coupling",),
}
MODULES = {suite: module for module, suites in SUITES.items() for suite in suites}


def main() -> None:
    parser = argparse.ArgumentParser("benchmarks", description=__doc__)
    option = parser.add_argument
    option("suites", nargs="+", choices=MODULES, metavar="SUITE", help=", ".join(MODULES))
    option("--data", type=Path, dest="data_directory", help="holds a directory for each data set")
    option("--baseline", type=Path, default=BASELINE_SERVER, help="another baseline's ASGI module")
    option("--postgres", metavar="URL", help="run on this server, in throwaway databases")
    option("--seconds", type=int, default=3, help="of each load test")
    option("--repeats", type=int, default=1, help="runs of each suite that prints ratios")
    option("--writes", type=float, default=20, help="per second, arriving while reads are timed")
    option("--size", type=float, default=1, help="fraction of a speed suite's data to use")
    option("--only", nargs="+", default=[], metavar="WORD", help="accuracy rows with these words")
    option("--without", nargs="+", default=[], metavar="A[+B]", help="signals or columns")
    option("--seed", type=int, default=0, help="of the accuracy suites' splits")
    option(
        "--keep",
        type=Path,
        dest="cache_directory",
        help="a directory for stores that later runs reuse",
    )
    options = vars(parser.parse_args())
    suites, repeat_count = options.pop("suites"), options.pop("repeats")
    random.seed(0)
    with ExitStack() as cleanup:
        scratch = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="cimf-bench-")))
        options["cache_directory"] = options["cache_directory"] or scratch
        options["cache_directory"].mkdir(parents=True, exist_ok=True)
        bench = BenchmarkContext(
            **options, scratch_directory=scratch, cleanup=ExitStack(), final_cleanup=cleanup
        )
        for name in suites:
            _run_suite(bench, name, repeat_count)


def _run_suite(bench: BenchmarkContext, name: str, repeat_count: int) -> None:
    """Print every run, and then each row from the run in which it had its median ratio."""
    suite = getattr(import_module(f"benchmarks.{MODULES[name]}"), f"run_{name}")
    print(f"\n{name}: {suite.__doc__}", flush=True)
    printed_comparisons.clear()
    for _ in range(repeat_count):
        with bench.cleanup:
            print(f"({measure_time(partial(suite, bench))[0]:.0f} s)", flush=True)
        if repeat_count == 1 or not printed_comparisons:
            return
    print(f"Median ratios of {repeat_count} runs:")
    for label in dict.fromkeys(row.label for row in printed_comparisons):
        rows = [row for row in printed_comparisons if row.label == label]
        sorted(rows, key=attrgetter("ratio"))[len(rows) // 2].print_row()


if __name__ == "__main__":
    main()
