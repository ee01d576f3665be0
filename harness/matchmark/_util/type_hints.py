"""Reading type hints at run time."""

from annotationlib import Format, get_annotations
from collections.abc import Callable
from typing import Any, TypeAliasType, get_args, get_origin


def expand_type_alias(hint: Any) -> Any:
    if isinstance(hint, TypeAliasType):
        return expand_type_alias(hint.__value__)
    if isinstance(alias := get_origin(hint), TypeAliasType):
        return expand_type_alias(alias.__value__[get_args(hint)])
    return hint


def quote_undefined_annotations(function: Callable[..., Any]) -> None:
    """Turn annotations that name undefined types into strings, for libraries that evaluate them."""
    try:
        get_annotations(function)
    except NameError:
        function.__annotations__ = get_annotations(function, format=Format.STRING)
