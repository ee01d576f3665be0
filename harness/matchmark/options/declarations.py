"""Options as dataclass fields, from which the command line, TOML keys and API keywords derive."""

import dataclasses
import functools
import inspect
import typing
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Self

lazy import pydantic

from matchmark._util.type_hints import expand_type_alias
from matchmark.errors import InputError, format_suggestion


class Parsed[Input, Stored]:
    """The type of an option that accepts `Input` and is stored as `Stored`."""

    if TYPE_CHECKING:

        def __get__(self, instance: object, owner: object) -> Stored: ...
        def __set__(self, instance: object, value: Input) -> None: ...


type Many[Input] = Parsed[Input | Sequence[Input], list[Input]]


class Declaration(NamedTuple):
    """An option's metadata, apart from its name, type and default."""

    help: str
    metavar: str | None = None
    short: str | None = None
    show_default: str | None = None
    """Help text for the default, where the value itself is not informative."""
    parse: Callable[[Any], Any] | None = None
    """Applied before the type is validated. It may raise ValueError."""
    flag_value: str | None = None
    """The value if the flag is passed without an argument."""
    is_input: bool = False
    """Whether it can name an input file, which no output may overwrite."""


def declare_option(default: Any, help: str, metavar: str | None = None, **extra: Any) -> Any:
    """Create a field of an `Options` class. `extra` holds the other fields of `Declaration`."""
    metadata = {Declaration: Declaration(help, metavar, **extra)}
    if isinstance(default, list | dict):
        return dataclasses.field(default_factory=default.copy, metadata=metadata)
    return dataclasses.field(default=default, metadata=metadata)


class Option(NamedTuple):
    field: dataclasses.Field[Any]
    input_type: Any
    stored_type: Any
    declaration: Declaration

    @property
    def is_repeatable(self) -> bool:
        return typing.get_origin(self.stored_type) in (list, dict)

    def validate(self, value: Any) -> Any:
        """Convert `value` to `stored_type`, or raise ValueError."""
        value = self.declaration.parse(value) if self.declaration.parse else value
        if typing.get_origin(self.stored_type) is list and not isinstance(value, list | tuple):
            value = [value]
        config = pydantic.ConfigDict(allow_inf_nan=False)
        try:
            return pydantic.TypeAdapter(self.stored_type, config=config).validate_python(value)
        except pydantic.ValidationError as error:
            raise ValueError(error.errors()[0]["msg"].removeprefix("Input ")) from None


@typing.dataclass_transform(kw_only_default=True)
class Options:
    """A group of options. Each subclass becomes a dataclass, and groups combine by inheritance."""

    explicit_values: Mapping[str, Any]
    """The validated options that were passed to `validate`, without defaults."""

    def __init_subclass__(cls, kw_only: bool = True) -> None:
        dataclasses.dataclass(cls, kw_only=kw_only)

    @classmethod
    @functools.cache
    def get_options(cls) -> dict[str, Option]:
        """Return the options by name, with `_` for `-`."""
        options = {}
        for field in dataclasses.fields(cls):  # type: ignore[arg-type]
            hint = expand_type_alias(field.type)
            types = typing.get_args(hint) if typing.get_origin(hint) is Parsed else (hint, hint)
            options[field.name] = Option(field, types[0], types[1], field.metadata[Declaration])
        return options

    @classmethod
    def validate(cls, values: Mapping[str, Any], location: str = "") -> Self:
        """Build the group from `values`, where None means unset. `location` prefixes errors."""
        schema = cls.get_options()
        explicit: dict[str, Any] = {}
        try:
            for key, value in values.items():
                name, flag = key.replace("-", "_"), key.replace("_", "-")
                if name not in schema:
                    hint = format_suggestion(flag, [name.replace("_", "-") for name in schema])
                    raise InputError(f"unknown option '{flag}'; {hint}")
                try:
                    explicit |= {} if value is None else {name: schema[name].validate(value)}
                except ValueError as error:
                    raise InputError(f"{flag} = {value!r}: {error}") from None
            options = cls(**explicit)
            options.explicit_values = explicit
            for group in cls.__mro__:
                vars(group).get("validate_combination", Options.validate_combination)(options)
        except InputError as error:
            raise InputError(f"{location}: {error}" if location else str(error)) from None
        return options

    def validate_combination(self) -> None:
        """Raise an InputError if options of this group conflict."""

    @classmethod
    def derive_from(cls, other: Options, **changes: Any) -> Self:
        """Build this group from the options that it shares with `other`, then apply `changes`."""
        shared = cls.get_options().keys() & other.get_options().keys()
        return cls(**{name: getattr(other, name) for name in shared} | changes)

    def to_config[Config](self, config_class: type[Config], **values: Any) -> Config:
        """Build `config_class`. Fields missing from `values` take the option of the same name."""
        for field in dataclasses.fields(config_class):  # type: ignore[arg-type]
            if field.name not in values:
                values[field.name] = getattr(self, field.name)
        return config_class(**values)

    def list_inputs(self) -> list[Any]:
        """Return every option value that may name an input file."""
        inputs: list[Any] = []
        for name, option in self.get_options().items():
            if option.declaration.is_input:
                inputs += getattr(self, name) if option.is_repeatable else [getattr(self, name)]
        return inputs


def accept_options[**Keywords, Group: Options, Return](
    group_class: Callable[Keywords, Group],
) -> Callable[[Callable[[Group], Return]], Callable[Keywords, Return]]:
    """Turn a function of validated options into one whose keywords are those options."""
    group = typing.cast(type[Group], group_class)
    options = group.get_options()
    parameters = [
        parameter.replace(annotation=options[name].input_type)
        for name, parameter in inspect.signature(group).parameters.items()
    ]
    positional = inspect.Signature([p for p in parameters if p.kind != p.KEYWORD_ONLY])

    def decorate(function: Callable[[Group], Return]) -> Callable[Keywords, Return]:
        @functools.wraps(function)
        def wrapper(*arguments: Keywords.args, **keywords: Keywords.kwargs) -> Return:
            named = {name: keywords.pop(name) for name in positional.parameters if name in keywords}
            values = positional.bind(*arguments, **named).arguments | keywords
            return function(group.validate(values))

        # Reading the return annotation, in any format, would resolve its lazy import.
        vars(wrapper)["__signature__"] = inspect.Signature(parameters)
        wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return wrapper

    return decorate
