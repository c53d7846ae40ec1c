"""Hyperparameter search by coordinate descent on grids."""

from collections.abc import Callable, Mapping, Sequence

type Hyperparameters = Mapping[str, float]
type Grids = Mapping[str, Sequence[float]]

MAX_TRIALS = 16
MIN_RELATIVE_GAIN = 1e-4  # a smaller gain does not justify another trial in the same direction
GRID_RADIUS = 16  # the number of values on each side of the centre


def build_geometric_grid(centre: float, ratio: float) -> list[float]:
    """Return a geometric sequence around `centre`, rounded to three significant digits."""
    exponents = range(-GRID_RADIUS, GRID_RADIUS + 1)
    return [float(f"{centre * ratio**exponent:.3g}") for exponent in exponents]


def search_grids(
    grids: Grids,
    compute_error: Callable[[Hyperparameters], float],
    start: Hyperparameters | None = None,
    min_relative_gain: float = MIN_RELATIVE_GAIN,
) -> Hyperparameters:
    """Move along one grid at a time while the error falls, in at most `MAX_TRIALS` evaluations.

    The search begins at the centre of each grid, with a stride of 2 and then of 1. From `start`,
    whose values must be on the grids and are assumed near the optimum, the stride is always 1.
    """
    errors: dict[tuple[int, ...], float] = {}

    def get_values(point: tuple[int, ...]) -> Hyperparameters:
        return {name: grids[name][index] for name, index in zip(grids, point, strict=True)}

    def evaluate_point(point: tuple[int, ...]) -> float:
        axes = zip(grids.values(), point, strict=True)
        is_on_grid = all(0 <= index < len(grid) for grid, index in axes)
        if is_on_grid and point not in errors and len(errors) < MAX_TRIALS:
            errors[point] = compute_error(get_values(point))
        return errors.get(point, float("inf"))

    best = tuple(
        grid.index(start[name]) if start else len(grid) // 2 for name, grid in grids.items()
    )
    for stride in (1,) if start else (2, 1):
        for axis in range(len(grids)):
            for step in (-stride, stride):
                while True:
                    candidate = (*best[:axis], best[axis] + step, *best[axis + 1 :])
                    error = evaluate_point(best)
                    if not error - min_relative_gain * abs(error) > evaluate_point(candidate):
                        break
                    best = candidate
    return get_values(best)
