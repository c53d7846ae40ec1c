"""Loads and computes the lists of one request, on the executor that suits their cost."""

from collections.abc import Callable, Sequence
from functools import partial

from app.api.problems import make_field_problem
from app.api.server.executors import ExecutorName
from app.api.server.service import Service
from app.api.tokens.list_access import authorize_list_request, redact_list
from app.serving.list_pipeline import prepare_kernel_work
from app.serving.request_loader import ResolvedPage
from app.serving.schemas.controls import MAX_LIST_LENGTH
from app.serving.schemas.list_request import HEAVY_LIST_LENGTH, InvalidFieldError, ListRequest
from app.serving.schemas.list_response import ItemList
from app.storage import RatingOutOfScaleError

ROW_LOCATION = "body.rows[{}]"
MAX_INLINE_ROWS = 6


async def generate_lists(
    service: Service, requests: Sequence[ListRequest], location: str, record: bool = True
) -> list[ItemList]:
    """With `record`, the lists count in their scenarios' results, and may store impressions."""
    build_lists = partial(service.recommender.build_lists, record=record)
    responses = await run_list_pipeline(service, requests, location, build_lists)
    if service.token:
        for response in responses:
            redact_list(response)
    return responses


async def run_list_pipeline[Result](
    service: Service,
    requests: Sequence[ListRequest],
    location: str,
    compute: Callable[[ResolvedPage], Result],
    *,
    reads_attributes: bool = False,
) -> Result:
    """`location` precedes a field's name in an error: "query", "body" or `ROW_LOCATION`.

    `reads_attributes` says that the result holds attribute values, which a token may not see.
    """
    if token := service.token:
        requests = [
            await authorize_list_request(service.store, token, request, reads_attributes)
            for request in requests
        ]
    page = await service.recommender.load_page_async(requests, service.executors.run)
    depth = sum([row.request.start_index + row.request.n for row in page])
    if len(page) > 1 and depth > MAX_LIST_LENGTH:
        message = f"may have at most {MAX_LIST_LENGTH:,} entries in all, including earlier pages"
        raise make_field_problem("body.rows", message)
    try:
        if len(page) <= MAX_INLINE_ROWS and all(row.is_light for row in page):
            await service.executors.kernel_thread.run_if_busy(partial(prepare_kernel_work, page))
            return compute(page)
        is_heavy = depth > HEAVY_LIST_LENGTH or any(row.is_heavy for row in page)
        executor: ExecutorName = "bulk" if is_heavy else "ranking"
        return await service.executors.run(executor, partial(compute, page))
    except RatingOutOfScaleError as error:
        raise make_field_problem(f"body.ratings[{error.position}].rating", str(error)) from None
    except InvalidFieldError as error:
        field = f"{location.format(error.row_index)}.{error.field}"
        raise make_field_problem(field, error.message) from None
