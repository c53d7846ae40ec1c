"""When a run may be incremental, judged by what the last full run recorded in its report."""

import hashlib
from datetime import UTC, datetime, timedelta
from importlib.metadata import version
from typing import TypedDict

from app.storage import ModelInfo, Run, Snapshot, Store, to_datetime, to_microseconds

# The server imports this module, and does not need the fitting code.
lazy from app.model.serialization.model_arrays import deserialize_model
lazy from app.training.incremental import MAX_CHANGED_SHARE, PreviousRun

MAX_VALIDATION_AGE = timedelta(days=1)
COMPARED_TOTALS = ("items", "ratings", "events", "impressions", "clicks")


class Validation(TypedDict):
    """The report's `validation` object: the full run that measured its metrics."""

    run_id: int
    data_as_of: str  # ISO 8601
    counts: dict[str, int]
    fingerprint: str


def describe_validation(run: Run, snapshot: Snapshot, seed: int) -> Validation:
    """Return what `run` records if it is a full run.

    The fingerprint covers whatever changes the meaning of the data, and the deletion of users,
    whose influence must not pass to the next model.
    """
    types = snapshot.event_types
    meaning = version("cimf"), seed, snapshot.scale, types.weights.tolist(), types.roles.tolist()
    digest = hashlib.sha256(repr((meaning, snapshot.summarize_deletions())).encode())
    return Validation(
        run_id=run.id,
        data_as_of=to_datetime(snapshot.timestamp).isoformat(),
        counts={name: getattr(snapshot.statistics, name) for name in COMPARED_TOTALS},
        fingerprint=digest.hexdigest()[:16],
    )


def is_validation_expired(model: ModelInfo) -> bool:
    """`model` must have a `validation` object. A time far in the future is a wrong clock's."""
    validated_at = datetime.fromisoformat(model.report["validation"]["data_as_of"])
    return abs(datetime.now(UTC) - validated_at) > MAX_VALIDATION_AGE


def load_previous_run(
    store: Store, current: Validation, catalogue_revision: int
) -> PreviousRun | None:
    """Return the serving model's run, or None if the store's state calls for a full run."""
    if not (loaded := store.models.load_serving(deserialize_model)):
        return None
    info, model = loaded
    report = info.report
    if not (info.serving and report.get("held_out") and (validation := report.get("validation"))):
        return None
    if validation["fingerprint"] != current["fingerprint"] or is_validation_expired(info):
        return None
    for name, count in validation["counts"].items():
        if abs(current["counts"][name] - count) > MAX_CHANGED_SHARE * count:
            return None
    time = to_microseconds(datetime.fromisoformat(report["data_as_of"]))
    coupling = model.coupling if info.catalogue_revision == catalogue_revision else None
    return PreviousRun(model, report, report["changed_share"], time, coupling)
