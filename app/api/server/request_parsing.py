"""Strict parsing of paths, queries and bodies: no coercion, and no ignored parameters."""

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin
from urllib.parse import parse_qsl, unquote

from fastapi import params
from fastapi.dependencies.models import Dependant
from pydantic import BaseModel, TypeAdapter, ValidationError

from app.api.problems import from_validation_error, make_field_problem
from app.field_types import MAX_BATCH, VALIDATION_MESSAGES

MAX_PARAMETERS = 4 * MAX_BATCH
QUERY_CACHE_SIZE = 64  # per route
MAX_CACHED_QUERY_BYTES = 512

_ARRAY = re.compile(rb"\s*\[")
_NOT_UTF8 = "is not UTF-8; write a % as %25"


def decode_path_parameters(segments: Mapping[str, str]) -> dict[str, str]:
    """Percent-decode path parameters. Routing uses the raw path, so an id can contain `%2F`."""
    values = {}
    for name, segment in segments.items():
        try:
            values[name] = unquote(segment, errors="strict")
        except UnicodeError:
            raise make_field_problem(f"path.{name}", _NOT_UTF8) from None
    return values


class QueryParser:
    """Rejects unknown query parameters, and repeated ones that are not lists."""

    def __init__(self, dependant: Dependant, model: type[BaseModel] | None) -> None:
        # Clients repeat the same few queries, and fast-path query models are frozen.
        self._model, self._validate_cached = (
            model,
            lru_cache(QUERY_CACHE_SIZE)(self._validate_query),
        )
        self._is_list = {
            name: any(choice.get("type") == "array" for choice in schema.get("anyOf", [schema]))
            for name, schema in _iter_query_schemas(dependant)
        }

    def parse_query(self, query: bytes) -> BaseModel | None:
        return (
            self._validate_cached(query)
            if len(query) <= MAX_CACHED_QUERY_BYTES
            else self._validate_query(query)
        )

    def _validate_query(self, query: bytes) -> BaseModel | None:
        parameters: dict[str, Any] = {}
        for name, value in _split_query(query) if query else ():
            if name not in self._is_list:
                raise make_field_problem(f"query.{name}", VALIDATION_MESSAGES["extra_forbidden"])
            if self._is_list[name]:
                parameters.setdefault(name, []).append(value)
            elif name in parameters:
                raise make_field_problem(f"query.{name}", "is given more than once")
            else:
                parameters[name] = value
        try:
            return self._model.model_validate(parameters) if self._model else None
        except ValidationError as error:
            raise from_validation_error("query", error) from None


class BodyParser:
    """Parses and validates JSON in one pass, in strict mode."""

    def __init__(self, annotation: Any) -> None:
        body_type, *metadata = get_args(annotation)
        constraints = [entry for entry in metadata if not isinstance(entry, params.Body)]
        members = (
            get_args(body_type) if get_origin(body_type) in (Union, UnionType) else (body_type,)
        )
        constrained: list[Any] = [
            Annotated[member, *constraints] if constraints else member for member in members
        ]
        self._single_adapter, self._batch_adapter = (
            TypeAdapter[Any](constrained[0]),
            TypeAdapter[Any](constrained[-1]),
        )

    def parse_body(self, body: bytes) -> Any:
        # The first byte selects the single or batch type, so that errors refer only to that type.
        adapter = self._batch_adapter if _ARRAY.match(body) else self._single_adapter
        try:
            return adapter.validate_json(body, strict=True)
        except ValidationError as error:
            raise from_validation_error("body", error) from None


def _split_query(query: bytes) -> Iterator[tuple[str, str]]:
    try:
        # Latin-1 maps bytes to characters one to one, so each parameter can be decoded separately.
        pairs = parse_qsl(
            query.decode("latin-1"),
            keep_blank_values=True,
            encoding="latin-1",
            max_num_fields=MAX_PARAMETERS,
        )
    except ValueError:
        raise make_field_problem("query", f"has over {MAX_PARAMETERS:,} parameters") from None
    for raw_name, raw_value in pairs:
        name = raw_name.encode("latin-1").decode(errors="replace")
        try:
            yield name, raw_value.encode("latin-1").decode()
        except UnicodeError:
            raise make_field_problem(f"query.{name}", _NOT_UTF8) from None


def _iter_query_schemas(dependant: Dependant) -> Iterator[tuple[str, dict[str, Any]]]:
    for field in dependant.query_params:
        schema = TypeAdapter[Any](field.field_info.annotation or str).json_schema()
        yield from schema.get("properties", {field.alias: schema}).items()
    for dependency in dependant.dependencies:
        yield from _iter_query_schemas(dependency)
