"""The file-reading options that every command with a path argument accepts."""

import inspect
from annotationlib import Format
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any

import typer
lazy from pydantic import ValidationError

from app.io.option_help import READ_OPTION_HELP, REPEATABLE_OPTIONS
lazy from app.field_types import describe_error
lazy from app.io.options import ReadOptions


def to_option_name(name: object) -> str:
    """Convert a field name such as `max_per` to its option name, `--max-per`."""
    return f"--{name}".replace("_", "-")


def with_read_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options to a command, which receives them as `read_options: ReadOptions`."""

    @wraps(command)
    def run_command(**arguments: Any) -> None:
        values = {name: value for name in READ_OPTION_HELP if (value := arguments.pop(name))}
        try:
            options = ReadOptions(**values)
        except ValidationError as error:
            first = error.errors()[0]
            message = describe_error(first)
            raise typer.BadParameter(message, param_hint=to_option_name(first["loc"][0])) from None
        command(**arguments, read_options=options)

    signature = inspect.signature(command, annotation_format=Format.FORWARDREF)
    command_parameters = [
        parameter for parameter in signature.parameters.values() if parameter.name != "read_options"
    ]
    parameters = [*command_parameters, *map(_make_parameter, READ_OPTION_HELP)]
    vars(run_command)["__signature__"] = signature.replace(parameters=parameters)
    run_command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run_command


def _make_parameter(name: str) -> inspect.Parameter:
    metavar, help_text = READ_OPTION_HELP[name]
    option = typer.Option(
        to_option_name(name),
        help=help_text,
        metavar=metavar,
        show_default=False,
        rich_help_panel="Reading files",
    )
    value_type: Any = list[str] if name in REPEATABLE_OPTIONS else str if metavar else bool
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[value_type, option]
    )
