"""The exports of other products, as data. Other files are mapped by `vocabulary` alone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from app import segment_spec
from app.io.columns.matching import normalize_name
from app.io.columns.vocabulary import Role
from app.io.options import FileKind

type ColumnNames = tuple[str, ...]


@dataclass(frozen=True)
class KnownExport:
    """What a product's column names do not say. Roles that it omits are inferred as usual."""

    name: str = ""
    signature: ColumnNames = ()  # a file that has all of these columns is this export
    kind: FileKind | None = None
    # A row takes the first of a role's columns that has a value. An empty tuple disables the role.
    roles: Mapping[Role, ColumnNames] = field(default_factory=dict)
    event_type: str | None = None
    requires_type: bool = False  # a row with no type is not an event
    item_placeholders: tuple[str, ...] = ()  # item names of the lines that sell no product
    has_identities: bool = False  # among its rows are `identify` and `alias` messages
    list_id_pattern: str = ""  # other list ids are dropped
    variant_attributes: str = ""  # a pattern for the attributes that belong to a row's variant


def _list_segment_columns(listed_keys: ColumnNames, keys: ColumnNames) -> ColumnNames:
    """Return the columns of each listed product, then those of a message about one product."""
    listed = (f"properties.{segment_spec.PRODUCT_LIST_KEY}.{key}" for key in listed_keys)
    return *listed, *(f"properties.{key}" for key in keys)


_SEGMENT_ROLES: dict[Role, ColumnNames] = {
    "user": segment_spec.USER_ID_KEYS,
    "item": _list_segment_columns(
        segment_spec.LISTED_PRODUCT_ID_KEYS, segment_spec.PRODUCT_ID_KEYS
    ),
    "type": ("event",),
    "time": segment_spec.TIMESTAMP_KEYS,
    "id": (segment_spec.EVENT_ID_KEY,),
    "list": _list_segment_columns((), segment_spec.LIST_ID_KEYS),
    "value": _list_segment_columns(*[(segment_spec.QUANTITY_KEY,)] * 2),
    "price": _list_segment_columns(*[(segment_spec.PRICE_KEY,)] * 2),
    "order_total": _list_segment_columns((), segment_spec.ORDER_REVENUE_KEYS),
    **dict.fromkeys(("rating", "revenue", "order"), ()),
}
_SHOPIFY_VARIANT_ATTRIBUTES = (
    "variant_|option[0-9]_value|price|compare-at|cost_per|barcode|inventory_|weight_"
)

_KNOWN_EXPORTS = (
    KnownExport(
        "Shopify orders",
        ("Name", "Lineitem quantity"),
        "events",
        {
            "user": ("Customer ID", "Email"),
            "item": ("Lineitem sku", "Lineitem name"),
            "time": ("Created at",),
            "order": ("Name",),
        },
        event_type="purchase",
    ),
    KnownExport(
        "Shopify orders",
        ("financial_status", "line_items", "customer"),
        "events",
        {"user": ("customer.id", "email", "customer.email")},  # `user_id` is a staff member's
        event_type="purchase",
    ),
    *(
        KnownExport(
            "Shopify products",
            (handle, sku),
            "items",
            {"item": (handle,), "variant": (sku,)},
            variant_attributes=_SHOPIFY_VARIANT_ATTRIBUTES,
        )
        for handle, sku in (("Handle", "Variant SKU"), ("URL handle", "SKU"))
    ),
    KnownExport(
        "WooCommerce products",
        ("Type", "SKU", "Name", "Published", "Parent"),
        "items",
        {"parent": ("Parent",)},
    ),
    KnownExport(
        "Magento products",
        ("sku", "product_type", "product_online"),
        "items",
        {"item": ("sku",), "children": ("configurable_variations",)},
    ),
    KnownExport("Google Merchant feed", ("id", "title", "price", "availability"), "items"),
    KnownExport(
        "Square item sales",
        ("Item", "Qty", "Price Point Name"),
        "events",
        {"item": ("SKU", "Item"), "revenue": ("Net Sales", "Gross Sales")},
        event_type="purchase",
        item_placeholders=("Custom Amount",),
    ),
    *(
        KnownExport(
            "Segment",
            ("event", key, "properties"),
            "events",
            _SEGMENT_ROLES,
            requires_type=True,
            has_identities=True,
            list_id_pattern=segment_spec.LIST_ID_PATTERN,
        )
        for key in (segment_spec.EVENT_ID_KEY, "anonymousId")
    ),
    KnownExport(
        "GA4",
        ("event_name", "event_timestamp", "user_pseudo_id", "items"),
        "events",
        {
            "user": ("user_id", "user_pseudo_id"),
            "item": ("items.item_id", "items.item_name"),
            "value": ("items.quantity",),
            "revenue": ("items.item_revenue", "items.item_refund"),
            "price": ("items.price",),
            "order": (),
        },
    ),
    KnownExport(
        "Snowplow",
        ("domain_userid", "derived_tstamp"),
        "events",
        {"time": ("derived_tstamp",), "type": ("ecommerce_action_type", "se_action", "event_name")},
    ),
    KnownExport(
        "Amazon Reviews 2023",
        ("user_id", "asin", "parent_asin", "rating"),
        "events",
        {"item": ("parent_asin",)},
    ),
    KnownExport("OTTO", ("session", "events.aid"), "events", {"item": ("events.aid",)}),
)


def find_export(columns: Sequence[str]) -> KnownExport:
    """Return the export whose signature is among `columns`, or else one that specifies nothing."""
    names = {normalize_name(name) for column in columns for name in (column, column.split(".")[0])}
    matches = (
        export for export in _KNOWN_EXPORTS if names >= set(map(normalize_name, export.signature))
    )
    return next(matches, KnownExport())
