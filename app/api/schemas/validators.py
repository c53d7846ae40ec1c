"""Validators that several request models share."""

from collections.abc import Callable
from typing import Any

from pydantic import ValidationError, ValidatorFunctionWrapHandler


def replace_error_message(message: str) -> Callable[[Any, ValidatorFunctionWrapHandler], Any]:
    """Return a wrap validator that reports every failure of a field as `message`.

    A field with its own `pattern` needs one, because `describe_error` reports every pattern
    mismatch as a NUL character.
    """

    def validate_field(value: Any, handler: ValidatorFunctionWrapHandler) -> Any:
        try:
            return handler(value)
        except ValidationError:
            raise ValueError(message) from None

    return validate_field
