"""Constructing a component from a spec, with each value validated against its field's type."""

import dataclasses
import sys
import types
import typing
from annotationlib import Format, get_annotations
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import pydantic

from matchmark._util.type_hints import expand_type_alias
from matchmark.errors import SpecError, format_suggestion, translate_plugin_errors
from matchmark.plugin.component import Component, get_parameter_fields, get_parameters
from matchmark.plugin.specs import Spec, format_key, format_value, get_spec, split_at_commas

_VALIDATION_CONFIG = pydantic.ConfigDict(allow_inf_nan=False, arbitrary_types_allowed=True)


@dataclass(frozen=True)
class Configured:
    """A component, with its spec as typed (`spec`) and as parsed (`given`, without defaults)."""

    spec: str
    given: Spec
    component: Any

    @property
    def key(self) -> str:
        """The canonical form of the spec, with sorted parameters."""
        return str(self.given)

    @property
    def parameters(self) -> dict[str, str]:
        """Every parameter, in spec syntax."""
        parameters = get_parameters(self.component)
        return {format_key(name): format_value(value) for name, value in parameters.items()}


Resolver = Callable[[str, str], Configured]
"""Configures a nested spec, given its kind and text."""


def configure_spec(cls: type[Component], spec: Spec, text: str, resolve: Resolver) -> Configured:
    component = _construct_component(cls, values := _parse_values(resolve, cls, spec), text)
    return Configured(text, Spec(spec.name, {}).with_values(values), component)


def configure_object(component: Component | type[Component]) -> Configured:
    """Wrap an existing component, or construct one from a class with its defaults."""
    if isinstance(component, type):
        component = _construct_component(component, {}, component.__name__)
    with translate_plugin_errors(type(component).__name__):
        spec = get_spec(_validate_properties(component))
    return Configured(str(spec), spec, component)


def override_values(base: Configured, changes: dict[str, Any], resolve: Resolver) -> Configured:
    """Construct a copy of `base` with the parameter values in `changes`."""
    cls = type(base.component)
    values = _parse_values(resolve, cls, Spec(base.given.name, {}).with_values(changes))
    spec = base.given.with_values(values)
    component = _construct_component(cls, get_parameters(base.component) | values, str(spec))
    return Configured(str(spec), spec, component)


def _parse_values(resolve: Resolver, cls: type[Component], spec: Spec) -> dict[str, Any]:
    fields = {format_key(field.name): field for field in get_parameter_fields(cls)}
    values = {}
    for key, text in spec.values.items():
        if key not in fields:
            advice = format_suggestion(key, fields) if fields else "it has no dataclass fields"
            raise SpecError(f"{spec.name} has no parameter '{key}'; {advice}")
        try:
            values[fields[key].name] = _parse_value(resolve, text, _get_hint(cls, fields[key]))
        except pydantic.ValidationError as error:
            cause = error.errors()[0]["msg"].replace("Input should", "the value should")
            raise SpecError(f"{spec.name}: {key}={text} is invalid: {cause}") from None
    return values


def _get_hint(cls: type, field: dataclasses.Field[Any]) -> Any:
    """Resolve only this annotation: others may name imports made only for type checkers."""
    read_annotations = partial(get_annotations, format=Format.FORWARDREF)
    owner = next(base for base in cls.__mro__ if field.name in read_annotations(base))
    holder = types.SimpleNamespace(__annotations__={field.name: field.type})
    namespace = vars(sys.modules[owner.__module__])
    try:
        return typing.get_type_hints(holder, namespace, include_extras=True)[field.name]
    except NameError as error:
        raise SpecError(f"the type of {cls.__name__}.{field.name} is unknown: {error}") from None


def _parse_value(resolve: Resolver, text: str, hint: Any) -> Any:
    hint = expand_type_alias(hint)
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin is typing.Union and type(None) in arguments:
        if text.lower() == "none":
            return None
        if len(arguments) == 2:
            return _parse_value(resolve, text, next(a for a in arguments if a is not type(None)))
    if origin is None and isinstance(hint, type) and issubclass(hint, Component):
        return resolve(hint._kind, text).component

    value: Any = text[1:-1] if text.startswith('"') and text.endswith('"') else text
    if origin in (list, tuple, Sequence):
        items = split_at_commas(text[1:-1] if text.startswith("[") else text)
        if origin is not tuple or Ellipsis in arguments:
            converted = [_parse_value(resolve, item, arguments[0]) for item in items]
            return tuple(converted) if origin is tuple else converted
        value = items
    elif origin is typing.Literal:
        value = next((choice for choice in arguments if str(choice) == value), value)
    return pydantic.TypeAdapter(hint, config=_VALIDATION_CONFIG).validate_python(value)


def _construct_component(cls: type[Component], values: dict[str, Any], spec: str) -> Component:
    for field in get_parameter_fields(cls):
        has_default = field.default is not dataclasses.MISSING or callable(field.default_factory)
        if not has_default and field.name not in values:
            raise SpecError(f"{spec} requires a value for {format_key(field.name)}")
    with translate_plugin_errors(spec, passthrough=()):
        return _validate_properties(cls(**values))


def _validate_properties(component: Component) -> Component:
    """Evaluate each property that implements a declared attribute, so that errors surface now."""
    for base in type(component).__mro__:
        if base.__module__.startswith("matchmark."):
            for name in (*get_annotations(base), *getattr(base, "__abstractmethods__", ())):
                if isinstance(getattr(type(component), name, None), property | cached_property):
                    getattr(component, name)
    return component
