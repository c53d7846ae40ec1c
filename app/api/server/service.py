"""A worker's shared components, and the annotations that inject them into a route by role."""

import logging
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Annotated

from fastapi import Depends, Request, Security
from fastapi.security import HTTPBearer

from app.api.server.access_log import AccessLog
from app.api.server.authorization import Authorizer, Role, TokenHolder
from app.api.server.capacity import Capacity
from app.api.server.executors import Executors
from app.api.server.rate_limits import RateLimits
from app.api.server.token_signer import TokenSigner
from app.background import run_in_background
from app.numerics.jit.precompile import load_kernels_in_background
from app.numerics.jit.signatures import KernelGroup
from app.serving.recommender import Recommender
from app.settings import Settings
from app.storage import Store, UnavailableError
from app.storage.maintenance import run_maintenance
from app.storage.model_registry.announcements import POLL_SECONDS
from app.storage.retention import RetentionPolicy
from app.training.scheduler.service import TrainingScheduler

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Service:
    settings: Settings
    store: Store
    recommender: Recommender
    training: TrainingScheduler
    access_log: AccessLog
    authorizer: Authorizer
    capacity: Capacity
    executors: Executors
    rate_limits: RateLimits
    token: TokenHolder | None = None  # a request with a token gets a copy in which this is set


async def _get_service(request: Request) -> Service:
    service: Service = request.state.service
    return service


class _KeyScheme(HTTPBearer):
    """Declares the API key in the OpenAPI document. `Route` validates it before this runs."""

    async def __call__(self, request: Request) -> Service:  # type: ignore[override]
        return await _get_service(request)


_KEY_SCHEME = _KeyScheme(
    scheme_name="key",
    description="Needed once any CIMF_*_KEY is set. Lists and events take a token too.",
)
ACCEPTS_TOKEN = object()

Anyone = Annotated[Service, Role.ANYONE, Depends(_get_service)]
Reader = Annotated[Service, Role.READ, Security(_KEY_SCHEME, scopes=["read"])]
Writer = Annotated[Service, Role.WRITE, Security(_KEY_SCHEME, scopes=["write"])]
Admin = Annotated[Service, Role.ADMIN, Security(_KEY_SCHEME, scopes=["admin"])]
ReaderOrToken = Annotated[Reader, ACCEPTS_TOKEN]
WriterOrToken = Annotated[Writer, ACCEPTS_TOKEN]
AnyoneOrWriter = Annotated[Service, Role.ANYONE, Security(_KEY_SCHEME, scopes=["write"])]


@contextmanager
def open_service(settings: Settings, access_log: AccessLog) -> Iterator[Service]:
    with ExitStack() as stack:
        stack.enter_context(access_log.run_flusher())
        store = stack.enter_context(Store.open(settings.database_url, cache_dir=settings.cache_dir))
        store.eraser.request_sweep()  # in case a process was killed soon after a deletion
        recommender = Recommender(store)
        kernel_groups: list[KernelGroup] = (
            ["training", "serving"] if settings.train_in_server else ["serving"]
        )
        stack.enter_context(
            load_kernels_in_background(*kernel_groups, first=recommender.get_required_kernels())
        )
        recommender.warm_up()
        stack.enter_context(
            run_in_background("models", partial(_refresh_caches_until_stopped, recommender))
        )
        stack.enter_context(recommender.recorder.run_in_background())
        stack.enter_context(recommender.shown_list_recorder.run_in_background())
        stack.enter_context(run_in_background("maintenance", partial(run_maintenance, store)))
        policy = RetentionPolicy(
            settings.event_retention_days,
            settings.user_retention_days,
            settings.expire_impression_events,
        )
        stack.enter_context(run_in_background("expiry", partial(store.retention.run_daily, policy)))
        training = TrainingScheduler(store, settings)
        training.start()
        stack.callback(training.stop)
        executors = stack.enter_context(closing(Executors(settings.max_pending_requests)))
        signer = TokenSigner(store.token_secrets, settings.token_ttl_seconds)
        yield Service(
            settings,
            store,
            recommender,
            training,
            access_log,
            Authorizer(settings, signer),
            Capacity(settings),
            executors,
            RateLimits(settings),
        )


def _refresh_caches_until_stopped(recommender: Recommender, stopped: threading.Event) -> None:
    while not stopped.wait(POLL_SECONDS):
        try:
            recommender.refresh_caches()
        except UnavailableError:
            continue  # requests and the readiness probe report it
        except Exception:
            log.exception("a new model or new items could not be loaded")
