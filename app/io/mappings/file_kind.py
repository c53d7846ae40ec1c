"""Inference of whether a file holds interactions, items or users. An ambiguous one is rejected."""

from contextlib import suppress

from app.io.columns import vocabulary
from app.io.columns.matching import format_columns, normalize_name, split_words
from app.io.columns.vocabulary import Role
from app.io.mappings.flattening import has_id_lists
from app.io.mappings.sample import FileSample
from app.io.options import FileKind
from app.io.report import ImportValidationError, UnrecognizedFileError

_FEEDBACK_ROLES: tuple[Role, ...] = ("rating", "type", "value")
_ID_WITH_DIGIT_OR_AT_SIGN = r"^[\w.@+-]*[0-9@][\w.@+-]*$"
_SHORT_SCALAR = r"^[^|\[{]{1,64}$"


def choose_file_kind(sample: FileSample) -> FileKind:
    """Among several files, `--kind` does not apply to one whose kind is evident."""
    option = sample.options.kind
    if not option:
        return _infer_file_kind(sample)
    if not sample.is_alone:
        with suppress(ImportValidationError):
            kind = _infer_file_kind(sample)
            is_named = kind in (sample.filename_kind, sample.export.kind)
            if kind == "events" and option in ("items", "users"):
                return kind
            if kind != "events" and (is_named or option in ("ratings", "events")):
                return kind
    return option


def _infer_file_kind(sample: FileSample) -> FileKind:
    """Return "events" for any interaction log; its column mapping decides if it holds ratings."""
    if sample.export.kind:
        return sample.export.kind
    user_column, item_column = sample.find_column("user"), sample.find_column("item")
    if sample.list_path:
        return "events"
    if user_column and item_column:
        return _infer_kind_with_both_ids(sample, user_column, item_column)
    title_column, filename_kind = sample.find_column("title"), sample.filename_kind
    id_column = sample.find_column("item", bare_id=True)
    describes_users = filename_kind == "users" or (
        filename_kind != "items" and _has_user_attributes(sample)
    )
    if not item_column and (describes_users or (user_column and not (id_column and title_column))):
        _reject_history_column(sample)
        _reject_possible_log(sample, "users", user_column or id_column)
        return "users"
    has_lookup_name = sample.filename_words & vocabulary.LOOKUP_WORDS and not filename_kind
    if not item_column and has_lookup_name and title_column:
        raise UnrecognizedFileError(
            "By its name, its ids are not those of items. If they are, give --kind items."
        )
    # In a log, a bare `id` is a row number, so a named item column takes precedence.
    if not title_column or _has_feedback(sample):
        id_column = sample.find_column("item", fallback=not title_column) or id_column
    _reject_possible_log(sample, "items", id_column)
    return "items"


def _infer_kind_with_both_ids(sample: FileSample, user_column: str, item_column: str) -> FileKind:
    """The file is a log, unless each row describes one id and has the other as a foreign key."""
    filename_kind, title_column = sample.filename_kind, sample.find_column("title")
    has_feedback = _has_feedback(sample)
    if not sample.has_duplicates(item_column):
        if filename_kind == "items" and (title_column or not has_feedback):
            return "items"
        user_is_owner = not sample.find_column("user", fallback=False) or not (
            has_feedback or sample.find_column("time")
        )
        if (
            filename_kind != "events"
            and title_column
            and user_is_owner
            and sample.is_before(item_column, user_column)
        ):
            return "items"
    describes_users = filename_kind == "users" or (
        filename_kind != "events" and _has_user_attributes(sample)
    )
    if describes_users and not (
        has_feedback
        or sample.has_duplicates(user_column)
        or sample.find_column("item", fallback=False)
    ):
        return "users"
    return "events"


def _has_user_attributes(sample: FileSample) -> bool:
    if sample.find_column("title", fallback=False) or sample.has_column_word({"price", "brand"}):
        return False
    return sample.has_column_word(vocabulary.PERSON_WORDS | {"email"})


def _has_feedback(sample: FileSample) -> bool:
    """Return whether an option or a column indicates ratings or events."""
    has_column = any(sample.find_column(role, fallback=False) for role in _FEEDBACK_ROLES)
    return has_column or _is_declared_log(sample)


def _is_declared_log(sample: FileSample) -> bool:
    """Among several files, the options may be meant for another one."""
    return sample.is_alone and bool(sample.options.interactions or sample.options.event_type)


def _reject_history_column(sample: FileSample) -> None:
    for column in sample.columns:
        if has_id_lists(sample, column):
            raise ImportValidationError(
                f"The column {column!r} holds several item ids in a cell. To import each as an "
                f"event, give --item-column {column!r}. "
                "To keep it as an attribute, give --kind users."
            )


def _reject_possible_log(sample: FileSample, kind: FileKind, id_column: str | None) -> None:
    """A log whose second id column has an unknown name must not overwrite items or users."""
    if not (id_column and _is_possible_log(sample, kind, id_column)):
        return
    missing_role = "user" if kind == "items" else "item"
    advice = f"Name it with --{missing_role}-column."
    if order_column := sample.find_column("order"):
        advice = "Import it together with the file of its order lines."
        if kind == "items":
            advice = (
                "Import it together with the file of its orders, or treat each order as a user "
                f"with --user-column {order_column!r}."
            )
    has_ids = sample.find_column("item") or sample.find_column("user")
    raise (ImportValidationError if has_ids else UnrecognizedFileError)(
        f"It may hold ratings or events, but no {missing_role} column is among "
        f"{format_columns(sample.columns)}. {advice} If it describes {kind}, give --kind {kind}."
    )


def _is_possible_log(sample: FileSample, kind: FileKind, id_column: str) -> bool:
    ids_repeat, has_feedback = sample.has_duplicates(id_column), _has_feedback(sample)
    is_order_lines = (
        kind == "items"
        and sample.filename_kind != "items"
        and normalize_name(sample.find_column("order") or "order") != "order"
    )
    if _is_declared_log(sample) or is_order_lines or (ids_repeat and has_feedback):
        return True
    if kind == "items" and sample.find_column("title", fallback=False):
        return False
    if sample.find_column("title") and not ids_repeat:
        return False
    # A column named just `type` is no evidence, because users and items have types too.
    has_event_type = normalize_name(sample.find_column("type") or "type") != "type"
    time_column = sample.find_column("time")
    if sample.filename_kind == "events" or ((ids_repeat or has_event_type) and time_column):
        return True
    # A log has a second id column: one that contains digits, or one that precedes `id_column`.
    unknown_columns = _find_unknown_columns(sample, id_column)
    preceding = [column for column in unknown_columns if sample.is_before(column, id_column)]
    if ids_repeat:
        return bool(preceding) or any(
            sample.is_mostly_matching(column, _ID_WITH_DIGIT_OR_AT_SIGN)
            or sample.is_temporal(column)
            for column in unknown_columns
        )
    if kind == "users":
        rating_column = sample.find_column("rating", fallback=False)
        return bool(unknown_columns and rating_column) and sample.filename_kind != "users"
    has_measurement = (
        has_feedback
        or time_column
        or any(sample.is_numeric(column) for column in unknown_columns if column not in preceding)
    )
    return bool(preceding and has_measurement)


def _find_unknown_columns(sample: FileSample, id_column: str) -> list[str]:
    """Return the columns of short scalars whose names match no role and no common attribute."""
    roles: tuple[Role, ...] = (*_FEEDBACK_ROLES, "time", "hidden")
    role_columns = {id_column, *map(sample.find_column, roles), *sample.list_key_columns("user")}
    return [
        column
        for column in sample.columns
        if column not in role_columns
        and not split_words(column) & (vocabulary.DESCRIPTIVE_WORDS | {"index", "unnamed"})
        and normalize_name(column) not in ("id", *vocabulary.VISIBILITY_FLAGS)
        and sample.is_mostly_matching(column, _SHORT_SCALAR)
    ]
