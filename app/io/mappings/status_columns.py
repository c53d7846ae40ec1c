"""Recognition of the columns of a log that say whether a row happened."""

from collections.abc import Iterator, Sequence

from app.io.columns import vocabulary
from app.io.columns.matching import normalize_name, split_words
from app.io.columns.vocabulary import Role
from app.io.mappings.sample import FileSample
from app.io.transforms.status import StatusColumn, classify_status


def find_status_columns(
    sample: FileSample, roles: dict[Role, str], unused_columns: Sequence[str]
) -> Iterator[StatusColumn]:
    options = sample.options
    skipped = tuple(value.lower() for value in options.skip_status)
    if name := roles.get("label"):
        yield StatusColumn(name, is_label=True, is_order_column=False)
    if name := roles.get("status"):
        is_explained = options.skip_status or options.status_column
        yield StatusColumn(
            name,
            rejects_unknown=not is_explained,
            skipped_values=skipped,
            is_order_column=_is_order_column(sample, roles, name),
        )
    for column in unused_columns:
        words = split_words(column) - vocabulary.STATUS_QUALIFIER_WORDS
        is_line_level = bool(split_words(column) & {"line", "lineitem", "item"})
        if len(words) != 1:
            continue
        if words <= {"status", "state"} and normalize_name(column) != "state":
            is_shared = not is_line_level and _is_order_column(sample, roles, column)
            yield StatusColumn(column, skipped_values=skipped, is_order_column=is_shared)
        # Outside orders, as in a library's loans, an item that was returned is not disliked.
        elif words <= vocabulary.STATUS_FLAG_WORDS and (sample.has_orders or words != {"returned"}):
            outcome = classify_status(*words)
            is_shared = outcome == "cancelled" and not is_line_level
            yield StatusColumn(column, flag_outcome=outcome, is_order_column=is_shared)


def _is_order_column(sample: FileSample, roles: dict[Role, str], column: str) -> bool:
    """An order's status is on some line of every order. A line's is only where it is unusual."""
    if "order" not in roles or sample.export.name:
        return True
    rows = [record.values for record in sample.records]
    orders_with_status = {str(row.get(roles["order"])) for row in rows if row.get(column)}
    return len(orders_with_status) >= 0.9 * sample.get_values(roles["order"]).n_unique()
