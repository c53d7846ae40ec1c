"""What a token may read: its own user's lists, as public scenarios define them."""

from contextlib import suppress
from typing import Any

from app.api.problems import Problem
from app.api.server.authorization import TokenHolder
from app.serving.schemas.filters import iter_references
from app.serving.schemas.list_request import ListRequest
from app.serving.schemas.list_response import ItemList, ListMetadata
from app.storage import NotFoundError, Store

DEFAULT_MAX_LENGTH = 100  # for a variant that sets no `n`

# An allow-list, so that a new control is closed to tokens. These select, narrow or page a list.
_ALLOWED_FIELDS = frozenset(
    {"kind", "scenario", "user_id", "item_id", "items", "source", "types"}
    | {"n", "offset", "cursor", "exclude", "candidates"}
)
# These reveal attribute values, so they need a scenario whose lists include the attributes anyway.
_ATTRIBUTE_FIELDS = frozenset({"filter", "max_per", "include_attributes"})


async def authorize_list_request(
    store: Store, token: TokenHolder, request: ListRequest, reads_attributes: bool
) -> ListRequest:
    """Return the request as `token` may make it, or raise a 403 problem."""
    token.require_user(request.user_id)
    variants = await _load_public_variants(store, request.scenario)
    fields = request.model_fields_set
    if forbidden_fields := fields - _ALLOWED_FIELDS - _ATTRIBUTE_FIELDS:
        raise Problem(403, f"a token cannot set `{min(forbidden_fields)}`")
    if (reads_attributes or fields & _ATTRIBUTE_FIELDS) and not all(
        variant.get("include_attributes") for variant in variants
    ):
        detail = "a token can use attributes only if every variant has `include_attributes`"
        raise Problem(403, detail)
    if any(reference.source == "$user" for reference in iter_references(request.filter)):
        raise Problem(403, "a token cannot use `$user`, which would reveal stored attributes")
    changes: dict[str, Any] = {"user_id": token.claims.user_id}
    if "n" in fields:
        max_length = max(variant.get("n", DEFAULT_MAX_LENGTH) for variant in variants)
        changes["n"] = min(request.n, max_length)
    if not any(variant.get("explain") for variant in variants):
        changes["explain"] = False  # similar lists explain by default, with attribute values
    return request.model_copy(update=changes)


def redact_list(response: ItemList) -> None:
    redact_metadata(response)
    for entry in response["items"]:
        entry.pop("boost", None)  # it can be a function of an attribute, such as a margin


def redact_metadata(response: ListMetadata) -> None:
    """Clear the diagnostics, which can name hidden items and the terms of a scenario's rules."""
    response["short"] = None
    for name, value in response.items():
        if isinstance(value, list) and name in ListMetadata.__annotations__:
            value.clear()


async def _load_public_variants(store: Store, name: str | None) -> list[dict[str, Any]]:
    """A private scenario gets the same error as a missing one, so names cannot be enumerated."""
    with suppress(NotFoundError):
        if name and (version := await store.scenarios.get_current_async(name)).is_public:
            return list(version.variants.values())
    raise Problem(403, "a token needs `scenario` to name a scenario that has `public: true`")
