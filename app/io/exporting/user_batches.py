"""Runs a function over every user's record, in batches and in several processes."""

import multiprocessing
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor, wait
from functools import cache
from itertools import batched
from pathlib import Path
from typing import NamedTuple

from app.io.report import ProgressCallback
from app.serving.list_pipeline import prepare_kernel_work
from app.serving.recommender import Recommender
from app.serving.request_loader import ResolvedPage
from app.serving.schemas.list_request import ListRequest, get_explicit_fields
from app.settings import Settings
from app.storage import Store

MAX_USERS_PER_BATCH = 500
MAX_ENTRIES_PER_BATCH = 50_000
USERS_PER_CHUNK = 32
MIN_USERS_PER_PROCESS = 10_000  # with fewer, starting a process costs more than it saves

# Takes the batch's index, and each of its users' id and request. It must be picklable.
type BatchFunction[Result] = Callable[[int, UserPages], Result]
type UserPages = Iterator[tuple[str, ResolvedPage]]  # lazy, because a page retains its query


class _BatchJob[Result](NamedTuple):
    function: BatchFunction[Result]
    request: ListRequest
    batch_index: int
    user_ids: Sequence[str]


def map_user_batches[Result](
    store: Store,
    settings: Settings,
    request: ListRequest,
    function: BatchFunction[Result],
    progress: ProgressCallback,
    workers: int,
) -> Generator[Result]:
    """Yield each batch's result, in any order, using at most `workers` processes.

    This process runs a job when every subprocess has one queued.
    """
    total_users, user_count = store.statistics.get_totals().users, 0
    subprocess_count = min(workers - 1, total_users // MIN_USERS_PER_PROCESS)
    pool = ProcessPoolExecutor(subprocess_count or 1, multiprocessing.get_context("spawn"))
    recommender, pending = Recommender(store), set[Future[Result]]()
    try:
        for index, user_ids in enumerate(_iter_user_batches(store, request)):
            job = _BatchJob(function, request, index, user_ids)
            completed, pending = wait(pending, timeout=0)
            yield from (future.result() for future in completed)
            if len(pending) < 2 * subprocess_count:
                pending.add(
                    pool.submit(_run_in_subprocess, settings.database_url, settings.cache_dir, job)
                )
            else:
                yield _run_job(store, recommender, job)
            user_count += len(user_ids)
            progress("Making lists", user_count / max(total_users, user_count, 1))
        yield from (future.result() for future in pending)
    finally:
        pool.shutdown(cancel_futures=True)


def _iter_user_batches(store: Store, request: ListRequest) -> Iterator[list[str]]:
    """Yield at least one batch of user ids, so that an empty store gives a file with a schema."""
    list_length = _get_max_list_length(store, request)
    batch_size = max(1, min(MAX_USERS_PER_BATCH, MAX_ENTRIES_PER_BATCH // list_length))
    cursor = None
    while True:
        page = store.users.get_page(cursor, batch_size)
        yield [user.id for user in page.entries]
        if (cursor := page.next_cursor) is None:
            return


def _get_max_list_length(store: Store, request: ListRequest) -> int:
    if not request.scenario or "n" in request.model_fields_set:
        return request.n
    variants = store.scenarios.get_current(request.scenario).definition["variants"].values()
    lengths: list[int] = [variant.get("n", request.n) for variant in variants]
    return max(lengths)


def _run_in_subprocess[Result](
    database_url: str, cache_dir: Path, job: _BatchJob[Result]
) -> Result:
    return _run_job(*_open_recommender(database_url, cache_dir), job)


@cache
def _open_recommender(database_url: str, cache_dir: Path) -> tuple[Store, Recommender]:
    store = Store.open(database_url, cache_dir=cache_dir)
    return store, Recommender(store)


def _run_job[Result](store: Store, recommender: Recommender, job: _BatchJob[Result]) -> Result:
    revisions, records = store.histories.get_user_records(job.user_ids)
    fields = get_explicit_fields(job.request)
    pages = (
        (user_id, recommender.resolve_page([request], revisions, records[user_id]))
        for user_id in job.user_ids
        if user_id in records  # else deleted since the batch was listed
        for request in [ListRequest.from_fields(fields | {"user_id": user_id})]
    )
    return job.function(job.batch_index, _run_kernels_in_chunks(pages))


def _run_kernels_in_chunks(pages: UserPages) -> UserPages:
    """Run each stage for several users in a row, which keeps its code in the CPU's caches."""
    for chunk in batched(pages, USERS_PER_CHUNK, strict=False):
        for work in [prepare_kernel_work(page) for _, page in chunk]:
            if work:
                work()
        yield from chunk
