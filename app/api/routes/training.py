"""Routes for training runs and the models that they publish."""

from typing import Annotated

from fastapi import APIRouter, Query

from app.api.schemas.pagination import Page, PageQuery, serialize_page
from app.api.schemas.training import Model, ModelList, SerialNumber, serialize_model
from app.api.server.routing import Route
from app.api.server.service import Admin
from app.storage import Run

router = APIRouter(route_class=Route, tags=["Training"])


@router.post("/admin/retrain", status_code=202, operation_id="retrain")
def request_training_run(service: Admin) -> Run:
    """Get a run that covers every write acknowledged so far. Follow it at `/admin/runs/{id}`.

    Asked again with no write in between, while that run is unfinished, it gives the same run.
    """
    return service.training.request_run()


@router.get("/admin/runs")
def list_runs(service: Admin, query: Annotated[PageQuery, Query()]) -> Page[Run]:
    """Runs, newest first."""
    return serialize_page(service.store.runs.get_page(query.cursor, query.limit), lambda run: run)


@router.get("/admin/runs/{run_id}")
def get_run(service: Admin, run_id: SerialNumber) -> Run:
    """The run's stage and progress, then its report, or why it was skipped or failed."""
    return service.store.runs.get_by_id(run_id)


@router.get("/admin/models")
def list_models(service: Admin) -> ModelList:
    """The models that are kept, newest first."""
    return {"items": [serialize_model(info) for info in service.store.models.list_versions()]}


@router.post("/admin/models/{version}/activate")
def activate_model(service: Admin, version: SerialNumber) -> Model:
    """Serve this model on every worker, until someone next retrains by hand or resumes."""
    return serialize_model(service.store.models.activate_version(version))


@router.post("/admin/models/resume")
def resume_schedule(service: Admin) -> ModelList:
    """End a rollback: the next scheduled run may replace the serving model again."""
    service.store.models.clear_pin()
    return list_models(service)
