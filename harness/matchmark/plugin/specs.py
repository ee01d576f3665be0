"""The text form of a configured class: `name:key=value,...`, nesting as `name(key=value)`."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from matchmark.errors import SpecError
from matchmark.plugin.component import Component, get_default, get_parameter_fields

NAME = r"\w[\w.+-]*"
_SPEC = re.compile(
    rf"(?P<name>{NAME})(?:@(?P<k>[^:(]+))?\s*(?::(?P<flat>.*)|\((?P<nested>.*)\))?", re.DOTALL
)
_MAX_DEPTH = 16
"""The maximum bracket depth. Each level of nested blends doubles the number of fits."""
_AT_K = "@k"
_CLOSING_BRACKETS = {"(": ")", "[": "]"}


@dataclass(frozen=True)
class Spec:
    """A name and the text of each parameter value. `ndcg@10` is `ndcg@k` with `k=10`."""

    name: str
    values: Mapping[str, str]

    @classmethod
    def parse(cls, text: str) -> Spec:
        """Parse `text`. Hyphens and underscores in keys are equivalent."""
        match = _SPEC.fullmatch(text.strip())
        if not match:
            raise SpecError(f"cannot parse '{text}': expected name or name:key=value,key=value")
        values = {"k": match["k"].strip()} if match["k"] not in (None, "k") else {}
        for setting in split_at_commas(match["flat"] or match["nested"] or ""):
            key, equals, value = (item.strip() for item in setting.partition("="))
            if not (key and equals and value):
                raise SpecError(f"cannot parse '{setting}' in '{text}': expected key=value")
            if format_key(key) in values:
                raise SpecError(f"'{text}' sets {key} twice")
            values[format_key(key)] = value
        return cls(match["name"] + (_AT_K if match["k"] else ""), values)

    def with_values(self, values: Mapping[str, Any]) -> Spec:
        formatted = {format_key(key): format_value(value) for key, value in values.items()}
        return Spec(self.name, {**self.values, **formatted})

    def __str__(self) -> str:
        return self.format_with("{}:{}")

    def format_with(self, template: str) -> str:
        """Format the name and the values with `template`; without values, return the name."""
        name, values = self.name, dict(self.values)
        if name.endswith(_AT_K):
            name = name.removesuffix("k") + values.pop("k", "k")
        settings = ",".join(f"{key}={value}" for key, value in sorted(values.items()))
        return template.format(name, settings) if values else name


def get_spec(component: Component, depth: int = 0) -> Spec:
    """Return the spec of `component`, with only the parameters that differ from their defaults."""
    changed = {}
    for field in get_parameter_fields(type(component)):
        text = format_value(getattr(component, field.name), depth)
        if text != format_value(get_default(field)):
            changed[format_key(field.name)] = text
    return Spec(get_spec_name(type(component)), changed)


def get_spec_name(cls: type[Component]) -> str:
    """Return the name of `cls` in specs. A class defined in a notebook need not declare one."""
    return vars(cls).get("name", cls.__name__) + cls.name_suffix


def format_key(key: str) -> str:
    return key.replace("_", "-")


def format_value(value: Any, depth: int = 0) -> str:
    """Format `value` in canonical spec syntax, so that `0.50` and `.5` give the same key."""
    _validate_depth(depth)
    if isinstance(value, Component):
        return get_spec(value, depth + 1).format_with("{}({})")
    if isinstance(value, list | tuple):
        return f"[{','.join(format_value(member, depth + 1) for member in value)}]"
    if value is None or isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return repr(float(value)).removesuffix(".0")
    return str(value)


def _validate_depth(depth: int) -> None:
    if depth > _MAX_DEPTH:
        raise SpecError(f"a spec is nested too deeply: the limit is {_MAX_DEPTH} brackets")


def split_at_commas(text: str) -> list[str]:
    """Split `text` at the commas outside brackets and double quotes."""
    items, start, quoted = [], 0, False
    expected_brackets: list[str] = []
    for index, character in enumerate(text):
        if character == '"':
            quoted = not quoted
        elif quoted:
            continue
        elif character in _CLOSING_BRACKETS:
            expected_brackets.append(_CLOSING_BRACKETS[character])
            _validate_depth(len(expected_brackets))
        elif character in _CLOSING_BRACKETS.values():
            if not expected_brackets or expected_brackets.pop() != character:
                raise SpecError(f"'{text}' has an unmatched '{character}'")
        elif character == "," and not expected_brackets:
            items.append(text[start:index])
            start = index + 1
    if expected_brackets or quoted:
        missing = '"' if quoted else expected_brackets[-1]
        raise SpecError(f"'{text}' lacks a closing {missing}")
    return [item.strip() for item in (*items, text[start:]) if item.strip()]
