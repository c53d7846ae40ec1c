"""Scenarios: named placements of lists, whose variants split users and store list controls."""

import time
from typing import Annotated, Any, Self

from pydantic import Field, StringConstraints, TypeAdapter, model_validator

from app.experiments.assignment import VariantAssigner
from app.serving.catalogue.time_spans import SECONDS_PER_DAY
from app.serving.schemas.control_syntax import JsonControls
from app.serving.schemas.controls import FrozenModel
from app.serving.schemas.list_request import (
    KindFields,
    ListKind,
    ListRequest,
    get_explicit_fields,
)
from app.storage import Revisions, Store
from app.storage.repositories import list_ids
from app.storage.repositories.scenarios import (
    DEFAULT_GOAL,
    Goal,
    ScenarioDefinition,
    ScenarioVersion,
)

MAX_VARIANTS = 10

Name = Annotated[str, StringConstraints(min_length=1, max_length=64, pattern=r"^[^\x00]*$")]

_CONCATENATED_FIELDS = ("filter", "max_per", "exclude", "boost", "pin")


class Variant(JsonControls, KindFields):
    share: float = Field(1, ge=0, le=1e9, description="Of the users, relative to the other shares.")
    list: ListKind | None = Field(None, description="Another kind of list than the route's own.")

    def apply_to_request(self, request: ListRequest) -> ListRequest:
        """The request's explicit fields take precedence, but can only narrow the filters."""
        changes = get_explicit_fields(self)
        changes.pop("share", None)
        needs_kind = self.source and request.kind == "recommendations"
        changes["kind"] = changes.pop("list", None) or ("similar" if needs_kind else request.kind)
        for name in request.model_fields_set.intersection(changes).difference(["kind"]):
            changes[name] = _merge_field(name, changes[name], getattr(request, name))
        return request.model_copy(update=changes)


def _merge_field(name: str, saved: Any, requested: Any) -> Any:
    if saved is None or requested is None:
        return requested if saved is None else saved
    if name in _CONCATENATED_FIELDS:
        return [*saved, *requested]
    if name == "exclude_events":
        return {**saved, **requested}
    if name in ("candidates", "types"):
        return list(filter(set(saved).__contains__, requested))
    return min(saved, requested) if name == "max_ratings" else requested


class Scenario(FrozenModel):
    variants: dict[Name, Variant] = Field(
        min_length=1,
        max_length=MAX_VARIANTS,
        fail_fast=True,
        description="Any change to them starts a new comparison.",
    )
    goal: Goal = Field(DEFAULT_GOAL, description="The metric that decides the verdict.")
    control: Name | None = Field(
        None, description="The variant that the others are compared with. The first by default."
    )
    public: bool = Field(False, description="Let tokens read lists through this scenario.")

    @model_validator(mode="after")
    def _validate_variants(self) -> Self:
        if any(name.isdigit() for name in self.variants):  # JavaScript would reorder them
            raise ValueError("a variant's name must not be digits alone")
        if not any(variant.share for variant in self.variants.values()):
            raise ValueError("at least one variant needs a share above 0")
        if self.control is not None and self.control not in self.variants:
            raise ValueError("control must be the name of one of the variants")
        return self

    def to_definition(self) -> ScenarioDefinition:
        """Return the stored form: each variant's share and explicitly set fields.

        Other fields are omitted at their defaults, so that equal scenarios have equal definitions.
        """
        definition: ScenarioDefinition = {
            "variants": {
                name: {"share": float(variant.share)}
                | variant.model_dump(mode="json", exclude_unset=True)
                for name, variant in self.variants.items()
            }
        }
        if self.goal != DEFAULT_GOAL:
            definition["goal"] = self.goal
        if self.control not in (None, next(iter(self.variants))):
            definition["control"] = self.control
        if self.public:
            definition["public"] = True
        return definition


def validate_scenarios(definitions: Any) -> dict[str, ScenarioDefinition]:
    """Validate imported scenarios, keyed by name. Raises pydantic's ValidationError."""
    scenarios = TypeAdapter(dict[Name, Scenario]).validate_python(definitions)
    return {name: scenario.to_definition() for name, scenario in scenarios.items()}


class ActiveScenario:
    """The current version of a scenario, parsed and ready to assign users to variants."""

    def __init__(self, version: ScenarioVersion, viewer_secret: bytes) -> None:
        variants = Scenario.model_validate(version.definition).variants
        self._key, self._viewer_secret = version.key, viewer_secret
        self.names, self.variants = list(variants), list(variants.values())
        shares = [variant.share for variant in self.variants]
        self.assigner = VariantAssigner(version.scenario, shares, self.names.index(version.control))

    def format_list_id_prefix(self, variant_index: int, user_id: str | None) -> str:
        day = int(time.time()) // SECONDS_PER_DAY
        return list_ids.format_prefix(self._viewer_secret, self._key, day, variant_index, user_id)


class ScenarioCache:
    """Invalidated by revision, so that a change takes effect on every worker's next request."""

    def __init__(self, store: Store) -> None:
        self._store = store
        # The epoch and settings revision, and the scenarios that were loaded under them.
        self._cached: tuple[tuple[str, int] | None, dict[str, ActiveScenario]] = (None, {})

    def get_cached_scenario(self, revisions: Revisions, name: str) -> ActiveScenario | None:
        return self._get_scenarios(revisions).get(name)

    def load_scenario(self, revisions: Revisions, name: str) -> ActiveScenario:
        """Read the scenario from the store, unless it is cached."""
        scenarios = self._get_scenarios(revisions)
        if name not in scenarios:
            version = self._store.scenarios.get_current(name)
            scenarios[name] = ActiveScenario(version, self._store.served_lists.get_viewer_secret())
        return scenarios[name]

    def _get_scenarios(self, revisions: Revisions) -> dict[str, ActiveScenario]:
        cache_key, scenarios = self._cached
        if cache_key != (current_key := (revisions.epoch, revisions.settings_revision)):
            scenarios = {}
            self._cached = current_key, scenarios
        return scenarios
