"""Inference of a file's column mapping: the kind of its rows, and the role of each column."""

import re
from dataclasses import dataclass, field

from app.event_roles import find_prototype
from app.io.columns import vocabulary
from app.io.columns.known_exports import KnownExport
from app.io.columns.matching import (
    find_visibility_flags,
    format_columns,
    normalize_name,
    split_words,
)
from app.io.columns.vocabulary import Role
from app.io.mappings.ambiguity import reject_ambiguous_log
from app.io.mappings.file_kind import choose_file_kind
from app.io.mappings.sample import FileSample, is_event_name
from app.io.mappings.status_columns import find_status_columns
from app.io.options import FileKind, ReadOptions
from app.io.readers.layouts import Layout
from app.io.report import ImportValidationError, UnrecognizedFileError
from app.io.transforms.ids import GUEST_MARKERS, IdColumn
from app.io.transforms.status import StatusColumn, classify_status

DEFAULT_EVENT_TYPE = "interaction"

_INTERACTION_ROLES: tuple[Role, ...] = (
    "user", "item", "rating", "type", "value", "revenue", "price", "order_total", "time", "clock",
    "zone", "id", "list", "order", "status", "label",
)  # fmt: skip
_ROLES_BY_KIND: dict[FileKind, tuple[Role, ...]] = {
    "ratings": _INTERACTION_ROLES,
    "events": _INTERACTION_ROLES,
    "items": ("item", "title", "hidden", "embedding", "parent", "variant", "children"),
    "users": ("user", "interests"),
}
_ID_ROLES: tuple[Role, ...] = ("user", "item", "parent", "variant")
# A role's fallback names do not apply if a conflicting role has a primary name. Next to `rating`,
# `type` is more likely the item's type; next to `quantity`, `points` is not a rating.
_CONFLICTING_ROLES: dict[Role, tuple[Role, ...]] = {
    "rating": ("type", "value"),
    "type": ("rating",),
    "value": ("rating",),
    "revenue": ("price",),
}
_API_EVENT_FIELDS = {"user_id", "item_id", "type", "value", "revenue", "timestamp", "id", "list_id"}
_TIME_OF_DAY = r"(?i)^[0-9]{1,2}:[0-9]{2}(:[0-9.]+)? ?([AP]M)?$"
_BINARY_LABEL = r"(?i)^(-?[01](\.0)?|true|false|yes|no)$"


@dataclass(frozen=True)
class ColumnMapping:
    kind: FileKind
    roles: dict[Role, str]  # role -> column name
    options: ReadOptions
    export: KnownExport
    verbatim: bool  # true for an export, whose cells are not normalised
    ids: dict[Role, list[IdColumn]]  # of each role that holds ids: its column, then its fallbacks
    fallbacks: dict[Role, list[str]] = field(default_factory=dict)  # for a row with an empty cell
    statuses: list[StatusColumn] = field(default_factory=list)
    default_event_type: str | None = None  # for rows with no type; None if it has only ratings
    has_optional_items: bool = False  # a row may concern no item, as many nested events do
    visibility_columns: list[str] = field(default_factory=list)  # see `VISIBILITY_FLAGS`
    variant_attributes: str = ""  # see `KnownExport`
    is_uncertain: bool = False  # classified as items only because of columns like `id` and `name`


def infer_mapping(sample: FileSample, layout: Layout) -> ColumnMapping:
    kind = layout.kind or choose_file_kind(sample)
    roles = _assign_roles_by_name(sample, kind)
    if kind in ("ratings", "events"):
        return _map_log(sample, roles, verbatim=layout.verbatim)
    has_kind_evidence = (
        sample.options.kind
        or sample.filename_kind
        or sample.export.name
        or normalize_name(roles.get("item", "")) != "id"
    )
    return ColumnMapping(
        kind,
        roles,
        sample.options,
        sample.export,
        layout.verbatim,
        ids={
            role: [IdColumn(roles[role], sample.is_integer(roles[role]))]
            for role in _ID_ROLES
            if role in roles
        },
        visibility_columns=[
            column
            for column in sample.columns
            if kind == "items" and _is_visibility_column(sample, column)
        ],
        variant_attributes=sample.export.variant_attributes
        or re.escape(roles.get("variant", "").rpartition(".")[0]),
        is_uncertain=kind == "items" and "title" in roles and not has_kind_evidence,
    )


def _map_log(sample: FileSample, roles: dict[Role, str], *, verbatim: bool) -> ColumnMapping:
    options = sample.options
    _add_roles_by_values(sample, roles)
    fallbacks = {role: sample.list_fallback_columns(role, column) for role, column in roles.items()}

    def list_unused_columns(*used: str) -> list[str]:
        used_columns = {*used, *(name for names in fallbacks.values() for name in names)}
        return [
            name for name in _list_unassigned_columns(sample, roles) if name not in used_columns
        ]

    statuses = list(find_status_columns(sample, roles, list_unused_columns()))
    if not verbatim:
        unused_columns = list_unused_columns(*(status.name for status in statuses))
        reject_ambiguous_log(sample, roles, unused_columns, has_status="status" in roles)
    default_event_type = None
    if (
        roles.keys() & {"type", "value"}
        or options.event_type
        or ("rating" not in roles and not options.interactions)
    ):
        default_event_type = _infer_event_type(sample, roles)
    if (
        "type" not in roles
        and find_prototype(default_event_type or "") not in vocabulary.SALE_TYPES
    ):
        roles.pop("price", None)
    if not default_event_type:
        roles.pop("revenue", None)  # next to a rating it describes the item
    return ColumnMapping(
        "events" if default_event_type and "rating" not in roles else "ratings",
        roles,
        options,
        sample.export,
        verbatim,
        ids={
            "user": _map_user_columns(sample, roles, fallbacks["user"]),
            "item": [
                IdColumn(name, sample.is_integer(name), None, sample.export.item_placeholders)
                for name in (roles["item"], *fallbacks["item"])
            ],
        },
        fallbacks={role: fallbacks[role] for role in roles if role not in _ID_ROLES},
        statuses=statuses,
        default_event_type=default_event_type,
        has_optional_items=bool(sample.list_path or sample.export.item_placeholders)
        or ("." in roles["item"] and "type" in roles),
    )


def _map_user_columns(
    sample: FileSample, roles: dict[Role, str], fallbacks: list[str]
) -> list[IdColumn]:
    """Outside orders, 0 marks a guest only if there is a fallback: many data sets count from 0."""
    has_guests = bool(fallbacks) or ("order" in roles and sample.is_mostly_filled(roles["order"]))
    placeholders = GUEST_MARKERS if has_guests else ()
    columns = [IdColumn(roles["user"], sample.is_integer(roles["user"]), None, placeholders)]
    for name in fallbacks:
        is_integer = sample.is_integer(name) and len(sample.get_values(name)) > 0
        noun = "session" if split_words(name) & {"session", "visit"} else "guest"
        prefix = f"{noun}-" if is_integer and not sample.export.name else ""
        columns.append(IdColumn(name, is_integer, None, placeholders, prefix))
    return columns


def _assign_roles_by_name(sample: FileSample, kind: FileKind) -> dict[Role, str]:
    roles: dict[Role, str] = {}
    for role in _ROLES_BY_KIND[kind]:
        is_id = role in ("user", "item")
        has_conflict = any(
            sample.find_column(other_role, fallback=False)
            for other_role in _CONFLICTING_ROLES.get(role, ())
        )
        matches = sample.match_columns(
            role,
            _list_unassigned_columns(sample, roles),
            fallback=not has_conflict,
            bare_id=is_id and kind in ("items", "users"),
        )
        if not sample.is_declared(role):
            matches = [name for name in matches if _is_compatible(sample, roles, role, name)]
        if len(matches) > 1 and role in vocabulary.UNAMBIGUOUS_ROLES:
            raise ImportValidationError(
                f"{format_columns(matches)} could each be the {role} column. "
                f"Choose one, as with --{role}-column {matches[0]!r}."
            )
        if matches:
            roles[role] = matches[0]
        elif is_id:
            is_log = kind in ("ratings", "events")
            raise (ImportValidationError if is_log else UnrecognizedFileError)(
                f"It seems to hold {kind}, but no {role} column is among "
                f"{format_columns(sample.columns)}. "
                f"Name it with --{role}-column, or say what the file holds with --kind."
            )
    return roles


def _list_unassigned_columns(sample: FileSample, roles: dict[Role, str]) -> list[str]:
    return [column for column in sample.columns if column not in roles.values()]


def _is_compatible(sample: FileSample, roles: dict[Role, str], role: Role, column: str) -> bool:
    """Return whether `column`'s values, and the `roles` found so far, allow it to have `role`."""
    match role:
        case "clock":
            return sample.is_mostly_matching(column, _TIME_OF_DAY)
        case "order" if column.lower() == "order":  # unlike `Order #`, it may be a sort order
            return bool(sample.filename_words & vocabulary.ORDER_WORDS)
        case "zone":
            return "clock" in roles
        case "id":
            return not sample.has_duplicates(column)
        case "interests":
            return sample.contains_objects(column) or sample.is_mostly_matching(column, r"^\{")
        case "label":
            return "rating" not in roles and sample.is_mostly_matching(column, _BINARY_LABEL)
        case "status" if normalize_name(column) == "state":
            return sample.is_mostly_accepted(column, lambda text: bool(classify_status(text)))
        case "variant":  # several rows of one product, each with a SKU of its own
            has_several = "." in column or sample.has_duplicates(roles["item"])
            return has_several and not sample.has_duplicates(column)
        case "order_total":
            return bool(sample.list_path) and not sample.is_listed(column)
        case "price" if "revenue" in roles:
            return False
        case "revenue" if normalize_name(column) in vocabulary.TOTAL_NAMES:
            is_line_total = sample.is_line_column(column) and not sample.is_repeated_in_orders(
                column
            )
            return (
                sample.has_orders and is_line_total and sample.is_mostly_matching(column, "[0-9]")
            )
        case "value" | "revenue" | "price":
            return sample.is_line_column(column)
    return True


def _add_roles_by_values(sample: FileSample, roles: dict[Role, str]) -> None:
    """Add to `roles` the only date column as the time, and one of words like view as the type."""
    if "type" in roles and set(sample.columns) <= _API_EVENT_FIELDS and "id" in sample.columns:
        roles["id"] = "id"
    unassigned = _list_unassigned_columns(sample, roles)
    date_columns = [
        column
        for column in unassigned
        if not split_words(column) & vocabulary.NOT_EVENT_TIME_WORDS
        and sample.is_temporal(column)
        and (
            sample.is_mostly_filled(column)
            or not split_words(column) & vocabulary.STATUS_FLAG_WORDS
        )
    ]
    if len(date_columns) == 1:
        roles.setdefault("time", date_columns[0])
    if "rating" not in roles and not sample.export.event_type:
        excluded_words = vocabulary.STATUS_WORDS | vocabulary.LOOKUP_WORDS | {"title", "payment"}
        for column in unassigned:
            is_excluded = split_words(column) & excluded_words
            if not is_excluded and sample.is_mostly_accepted(column, is_event_name):
                roles.setdefault("type", column)


def _infer_event_type(sample: FileSample, roles: dict[Role, str]) -> str:
    """Use, in order, the options, the file name, the value column's name and signs of an order."""
    options = sample.options
    if declared_type := options.event_type or sample.export.event_type:
        return declared_type
    if options.interactions:
        return DEFAULT_EVENT_TYPE
    words = [word for word in sample.stem_words if word not in vocabulary.FILE_QUALIFIER_WORDS]
    if (prototype := find_prototype(" ".join(words))) not in ("", DEFAULT_EVENT_TYPE):
        return prototype
    if "invoice" in sample.filename_words:
        return "purchase"
    if "type" in roles and len(sample.get_values(roles["type"])):
        return DEFAULT_EVENT_TYPE  # the columns of a log's purchases say nothing about other rows
    for role in ("value", "label"):
        column = normalize_name(roles.get(role, "").rpartition(".")[2])
        if column in vocabulary.EVENT_TYPE_BY_COLUMN:
            return vocabulary.EVENT_TYPE_BY_COLUMN[column]
    has_revenue = "revenue" in roles and sample.is_mostly_filled(roles["revenue"])
    is_order = has_revenue or "order" in roles or sample.has_column_word(vocabulary.ORDER_SIGNS)
    return "purchase" if is_order else DEFAULT_EVENT_TYPE


def _is_visibility_column(sample: FileSample, column: str) -> bool:
    """Most values must match as well as the name, because `Published` may hold years."""
    if (flags := find_visibility_flags(column)) is None:
        return False
    values = sample.get_values(column).str.to_lowercase()
    return 2 * values.is_in(flags[0] | flags[1]).sum() > len(values)
