"""The upload route, which runs `cimf import` on a request's body, and the status of uploads."""

import asyncio
import threading
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from io import BufferedReader, FileIO
from pathlib import Path
from subprocess import PIPE, Popen, TimeoutExpired
from tempfile import TemporaryDirectory
from typing import Annotated, Any, cast
from uuid import uuid4

from fastapi import APIRouter, Query, Request
from pydantic_core import from_json, to_json
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.types import Receive, Scope, Send

from app.api import import_job
from app.api.import_job import ImportMessage
from app.api.problems import RETRY_HEADERS, Problem
from app.api.schemas.imports import ImportId, ImportList, UploadQuery
from app.api.server.routing import Route
from app.api.server.service import Admin
from app.api.upload_files import save_upload
from app.io.report import ImportReport, WriteProgress
from app.storage import Store, StoreError
from app.storage.repositories.imports import ImportRecord
from app.subprocesses import launch_module

router = APIRouter(route_class=Route, tags=["Import"])

NDJSON = "application/x-ndjson"
MAX_CONCURRENT_UPLOADS = 2
MAX_LISTED_IMPORTS = 20
_STOP_TIMEOUT_SECONDS = 15  # for a cancelled import to finish its chunk
_FILE_SCHEMA = {"type": "string", "format": "binary"}
_FILE_CONTENT = {
    "application/octet-stream": {"schema": _FILE_SCHEMA},
    "multipart/form-data": {
        "schema": {
            "type": "object",
            "properties": {"files": {"type": "array", "items": _FILE_SCHEMA}},
        }
    },
}

_upload_slots = threading.Semaphore(MAX_CONCURRENT_UPLOADS)


@router.post(
    "/admin/import",
    operation_id="upload",
    response_model=ImportReport,
    responses={200: {"content": {NDJSON: {}}}},
    openapi_extra={"requestBody": {"required": True, "content": _FILE_CONTENT}},
)
async def import_upload(
    service: Admin, request: Request, query: Annotated[UploadQuery, Query()]
) -> Response:
    """Import the file or archive that is the request's body. Nothing is stored if it is refused.

    The files of a `multipart/form-data` body are imported as one set, as a directory is.

    With `Accept: application/x-ndjson` the response is one object a line: `{"progress": {"stage",
    "done"}}` as the work goes on, then `{"report": ...}` or `{"problem": ...}`.
    """
    async with AsyncExitStack() as stack:
        stack.enter_context(_acquire_upload_slot())
        directory = Path(stack.enter_context(TemporaryDirectory(prefix="cimf-upload-")))
        settings, store = service.settings, service.store
        path, names = await save_upload(
            request, directory, query.filename, settings.max_upload_bytes
        )
        job = import_job.ImportJob(
            database_url=settings.database_url,
            cache_dir=settings.cache_dir,
            max_bytes=settings.max_unpacked_bytes,
            path=path,
            scratch_directory=directory,
            options=query,
            replace=query.replace,
            import_id=None if query.dry_run else query.import_id or uuid4().hex,
        )
        if job.import_id:
            await asyncio.to_thread(store.imports.create_record, job.import_id, names)
        messages = await stack.enter_async_context(_run_import_process(job, store))
        if NDJSON in request.headers.get("accept", ""):
            return _MessageStreamResponse(messages, stack.pop_all())
        async for message in messages:
            last_message = message
        if problem := last_message.get("problem"):
            raise Problem(**problem, headers=RETRY_HEADERS if problem["status"] == 503 else None)
        return JSONResponse(last_message["report"])


@router.get("/admin/imports")
def list_imports(service: Admin) -> ImportList:
    """The latest uploads, newest first. Dry runs are not listed."""
    return {"imports": service.store.imports.list_latest(MAX_LISTED_IMPORTS)}


@router.get("/admin/imports/{import_id}")
def get_import(service: Admin, import_id: ImportId) -> ImportRecord:
    """How much of an upload is stored. A 404 means that its body did not arrive whole."""
    return service.store.imports.get_by_id(import_id)


@contextmanager
def _acquire_upload_slot() -> Iterator[None]:
    if not _upload_slots.acquire(blocking=False):
        raise Problem(503, "other uploads are running: try again shortly", headers=RETRY_HEADERS)
    try:
        yield
    finally:
        _upload_slots.release()


@asynccontextmanager
async def _run_import_process(
    job: import_job.ImportJob, store: Store
) -> AsyncIterator[AsyncIterator[ImportMessage]]:
    """Start the import process and yield its messages.

    Exiting the context early stops the process, which has then committed only whole chunks.
    """
    process = launch_module(import_job.__name__, stdout=PIPE)
    assert process.stdin and process.stdout
    with BufferedReader(cast(FileIO, process.stdout)) as output:
        try:
            with process.stdin:
                process.stdin.write(job.model_dump_json().encode())
            yield _read_messages(output.readline, store, job.import_id)
        finally:
            await asyncio.to_thread(_stop_process, process, store, job.import_id)


def _stop_process(process: Popen[bytes], store: Store, import_id: str | None) -> None:
    process.terminate()
    with suppress(TimeoutExpired):
        process.wait(_STOP_TIMEOUT_SECONDS if import_id else 0)
    process.kill()
    process.wait()
    if import_id:
        with suppress(StoreError):  # the record's heartbeat expires instead
            store.imports.mark_interrupted(import_id)


async def _read_messages(
    readline: Callable[[], bytes], store: Store, import_id: str | None
) -> AsyncIterator[ImportMessage]:
    """Yield progress messages, then exactly one report or problem."""
    while line := await asyncio.to_thread(readline):
        yield (message := from_json(line))
        if "progress" not in message:
            return
    detail = await asyncio.to_thread(_describe_crash, store, import_id)
    yield import_job.build_problem_message(503, detail)


def _describe_crash(store: Store, import_id: str | None) -> str:
    if import_id:
        with suppress(StoreError):
            record = store.imports.get_by_id(import_id)
            stored, total = (Counter[Any](vars(rows)) for rows in (record.stored, record.total))
            return WriteProgress(stored, total).describe_interruption()
    return "The import was cut short. It is safe to run again."


class _MessageStreamResponse(StreamingResponse):
    """Releases the upload's process, files and slot when the response ends, for any reason."""

    def __init__(self, messages: AsyncIterator[ImportMessage], resources: AsyncExitStack) -> None:
        super().__init__(
            (to_json(message) + b"\n" async for message in messages), media_type=NDJSON
        )
        self.headers["X-Accel-Buffering"] = "no"
        self._resources = resources

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async with self._resources:
            await super().__call__(scope, receive, send)
