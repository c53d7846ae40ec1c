"""The choice of which nested fields of a file become columns, and which list becomes rows."""

from app.io.columns import vocabulary
from app.io.columns.matching import get_explicit_columns, normalize_name, split_words
from app.io.columns.vocabulary import Role
from app.io.mappings.sample import FileSample
from app.io.transforms.flatten import FieldTree, FlattenedReader
from app.io.values.nested import parse_nested

_NESTED_ROLES: tuple[Role, ...] = (
    "user", "item", "rating", "type", "value", "revenue", "price", "time", "status",
)  # fmt: skip
_API_OBJECTS = "attributes.", "interests."  # their keys are never roles
_ID_LIST = r"^\W*[\w.-]*[0-9][\w.-]*(\W+[\w.-]*[0-9][\w.-]*)*\W*$"


def flatten_sample(sample: FileSample) -> FileSample:
    """Return a sample with the nested fields that have a role, or else `sample` itself."""
    reader, options = sample.reader, sample.options
    user_column, item_column = sample.find_column("user"), sample.find_column("item")
    if user_column and item_column and has_id_lists(sample, item_column):
        return sample.derive(FlattenedReader(reader, reader.columns, item_column), item_column)
    tree = FieldTree(sample.records)
    # The first event that concerns an item may come after the sample.
    may_have_later_items = reader.is_typed and user_column and sample.find_column("type")
    if options.kind not in ("items", "users") or not sample.is_alone:
        has_nested_fields = not tree.leaves.keys() <= set(reader.columns)
        log = _find_log(sample, tree) if has_nested_fields else None
        if (log and _needs_nested_fields(log, sample)) or (
            may_have_later_items and not item_column
        ):
            return _find_log(sample, FieldTree(reader.iter_records())) or sample
    variant_list = next(filter(_is_variant_list, tree.object_lists), "")
    if not any(normalize_name(leaf) == "variantssku" for leaf in tree.leaves):
        variant_list = ""
    nested_columns = [
        leaf
        for leaf in tree.list_columns(variant_list)
        if leaf not in reader.columns
        and (_is_in_options(leaf, sample) or _is_nested_embedding(leaf) or tree.lists_by_leaf[leaf])
    ]
    columns = [column for column in reader.columns if column != variant_list] + nested_columns
    return (
        sample.derive(FlattenedReader(reader, columns, variant_list)) if nested_columns else sample
    )


def has_id_lists(sample: FileSample, column: str) -> bool:
    """Return whether `column` holds a history: a list of ids, or text such as `a1 b2`."""
    has_history_name = (
        normalize_name(column) in vocabulary.HISTORY_NAMES
        or split_words(column) & vocabulary.HISTORY_WORDS
    ) and not split_words(column) & vocabulary.LOOKUP_WORDS
    if not (has_history_name or column == sample.find_column("item")):
        return False
    lists = [parse_nested(record.values.get(column)) for record in sample.records]
    if elements := [element for value in lists if type(value) is list for element in value]:
        return all(type(element) in (str, int) for element in elements)
    return (
        bool(has_history_name)
        and not (sample.is_integer(column) or sample.is_temporal(column))
        and sample.is_mostly_matching(column, _ID_LIST)
        and sample.get_values(column).str.contains(r"\w[\s,;|]+\w").any()
    )


def _is_in_options(column: str, sample: FileSample) -> bool:
    names = [*get_explicit_columns(sample.options).values(), *sample.options.ignore]
    return normalize_name(column) in map(normalize_name, names)


def _needs_nested_fields(log: FileSample, sample: FileSample) -> bool:
    """A flat log is read faster without the nested fields that mean nothing to it."""
    columns = {log.find_column(role) for role in _NESTED_ROLES}
    columns.update(column for column in log.reader.columns if _is_in_options(column, sample))
    return not columns <= {None, *sample.reader.columns}


def _is_variant_list(path: str) -> bool:
    return path.lower() == "variants"


def _is_nested_embedding(leaf: str) -> bool:
    return leaf.lower().endswith(".embedding") and not leaf.startswith(_API_OBJECTS)


def _find_log(sample: FileSample, tree: FieldTree) -> FileSample | None:
    """Try each list of objects as the rows of a log, and then the records themselves."""
    is_declared = sample.options.user_column or sample.filename_kind == "events"
    describes_items = not (is_declared or sample.find_column("user")) and (
        sample.filename_kind == "items"
        or (
            sample.find_column("title", fallback=False) and sample.find_column("item", bare_id=True)
        )
    )
    if describes_items:
        return None
    list_paths = [path for path in tree.object_lists if not _is_variant_list(path)]
    for list_path in (*list_paths, ""):
        columns = [
            leaf for leaf in tree.list_columns(list_path) if not leaf.startswith(_API_OBJECTS)
        ]
        log = sample.derive(FlattenedReader(sample.reader, columns, list_path), list_path)
        user_column, item_column = log.find_column("user"), log.find_column("item")
        if not (item_column and (user_column or log.find_column("order"))):
            continue
        if list_path and any(map(log.is_listed, (item_column, user_column or ""))):
            return log
        if not list_path and (sample.filename_kind != "users" or sample.find_column("item")):
            return log
    return None
