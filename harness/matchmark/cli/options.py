"""Click's options, derived from the declarations in `matchmark.options`."""

import dataclasses
import typing
from collections.abc import Callable, Collection
from functools import partial
from typing import Any, Literal

import click

from matchmark.options.declarations import Option, Options


def add_options[Command: Callable[..., Any]](
    *groups: type[Options], arguments: Collection[str] = ()
) -> Callable[[Command], Command]:
    """Add the options of `groups` to a command. Those named in `arguments` are positional."""

    def decorate(command: Command) -> Command:
        options = dict(pair for group in groups for pair in group.get_options().items())
        for name, option in reversed(options.items()):
            build = _build_argument if name in arguments else _build_option
            command = build(name, option)(command)
        return command

    return decorate


def filter_explicit_options(options: dict[str, Any]) -> dict[str, Any]:
    """Keep the options that were passed explicitly. The API applies defaults and validation."""
    return {name: v for name, v in options.items() if v is not None and v != () and v is not False}


def add_single_option[Command: Callable[..., Any]](
    *names: str, default: Any = None, **attributes: Any
) -> Callable[[Command], Command]:
    """Add an option that rejects a second value, where click would silently keep the last."""

    def get_value(_: click.Context, parameter: click.Parameter, values: tuple[Any, ...]) -> Any:
        if len(set(values)) > 1:
            received = " and ".join(map(repr, values))
            raise click.UsageError(f"{parameter.opts[-1]} takes one value, got {received}")
        return values[0] if values else default

    if attributes.get("is_flag"):
        return click.option(*names, **attributes)
    return click.option(*names, multiple=True, callback=get_value, **attributes)


def _is_required(option: Option) -> bool:
    return option.field.default is option.field.default_factory is dataclasses.MISSING


def _build_argument(name: str, option: Option) -> Callable[..., Any]:
    required, metavar = _is_required(option), option.declaration.metavar
    return click.argument(name, required=required, metavar=metavar if required else f"[{metavar}]")


def _build_option(name: str, option: Option) -> Callable[..., Any]:
    declaration, default = option.declaration, option.field.default
    text = declaration.help
    text = text.removesuffix(".") + "; repeatable." if option.is_repeatable else text
    if default_text := declaration.show_default or (type(default) in (str, int) and str(default)):
        text += f"  [default: {default_text}]"
    is_choice = typing.get_origin(option.stored_type) is Literal
    flag_attributes: dict[str, Any] = {"is_flag": True} if option.stored_type is bool else {}
    if declaration.flag_value is not None:
        flag_attributes = {"is_flag": False, "flag_value": declaration.flag_value}
    return (partial(click.option, multiple=True) if option.is_repeatable else add_single_option)(
        *filter(None, [declaration.short, "--" + name.replace("_", "-")]),
        type=click.Choice(typing.get_args(option.stored_type)) if is_choice else None,
        metavar=declaration.metavar,
        required=_is_required(option),
        help=text,
        **flag_attributes,
    )
