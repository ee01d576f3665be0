"""The base of all plugin classes: a name, and dataclass fields as parameters."""

import dataclasses
import os
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, ClassVar, Literal, get_origin

from annotated_types import Ge, Gt, Interval

Count = Annotated[int, Ge(1)]
Positive = Annotated[float, Gt(0)]
NonNegative = Annotated[float, Ge(0)]
Share = Annotated[float, Interval(gt=0, lt=1)]


class Component:
    """A class that a hook returns and a spec names."""

    _kind: ClassVar[str] = ""
    """Set by the base class of each kind: the key in `registry.KINDS`."""
    name: ClassVar[str]
    name_suffix: ClassVar[str] = ""
    """`@k` for a class that specs write with its `k`, as in `ndcg@10`."""
    slow: ClassVar[bool] = False
    """Whether to exclude it from the default selection of its kind, unless `--suite full`."""
    needs_input: ClassVar[bool] = False
    """Whether it requires a file named in its spec, and so is in no suite or sample check."""
    baseline_for: ClassVar[Literal["ratings", "lists", "revenue", "forecasts"] | None] = None
    """The comparison for which it is the baseline. Subclasses do not inherit this."""
    cacheable: ClassVar[bool] = False
    """Enables result caching, by declaring that results depend only on its code, its parameters
    and the files that they name. A subclass in another package does not inherit this.
    """


def is_cacheable(component: Component | type[Component]) -> bool:
    """Whether `cacheable = True` is declared in the package that defines the class."""
    mro = (component if isinstance(component, type) else type(component)).__mro__
    depth = next(index for index, cls in enumerate(mro) if "cacheable" in vars(cls))
    packages = {cls.__module__.partition(".")[0] for cls in mro[: depth + 1]}
    return component.cacheable is True and len(packages) == 1


def get_baseline_role(cls: type[Component]) -> str | None:
    return vars(cls).get("baseline_for")


def get_parameter_fields(cls: type[Component]) -> list[dataclasses.Field[Any]]:
    if not dataclasses.is_dataclass(cls):
        return []
    return [field for field in dataclasses.fields(cls) if field.init and field.name != "name"]


def get_default(field: dataclasses.Field[Any]) -> Any:
    """Return the default of `field`, or `dataclasses.MISSING`."""
    return field.default_factory() if callable(field.default_factory) else field.default


def get_parameters(component: Component) -> dict[str, Any]:
    return {f.name: getattr(component, f.name) for f in get_parameter_fields(type(component))}


def find_possible_paths(value: Any) -> Iterator[str]:
    """Yield each path and non-literal string in the parameters of `value`, recursively."""
    pending, visited = [value], set()
    while pending:
        if id(value := pending.pop()) in visited:
            continue
        visited.add(id(value))
        if isinstance(value, str | os.PathLike):
            yield from filter(None, [os.fspath(value)])
        elif isinstance(value, Mapping):
            pending += value.values()
        elif isinstance(value, list | tuple | set | frozenset):
            pending += value
        elif dataclasses.is_dataclass(value) and not isinstance(value, type):
            fields = [f for f in dataclasses.fields(value) if get_origin(f.type) is not Literal]
            pending += [getattr(value, field.name, None) for field in fields]
        elif isinstance(value, Component):
            pending += vars(value).values()


def get_summary_line(cls: type[Component]) -> str:
    first_line = (cls.__doc__ or "").strip().partition("\n")[0]
    # A dataclass with no docstring is given its signature as one.
    return "" if first_line.startswith(f"{cls.__name__}(") else first_line
