"""The statistics of a protocol, and the audit rates of a row."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Self

lazy from pydantic_core import core_schema


@dataclass(eq=False, kw_only=True)
class Measurements(Mapping[str, float]):
    """Typed attributes that are also a mapping. Keys have `-` for `_`, and omit None values."""

    unknown: dict[str, float] = field(default_factory=dict)
    """The keys that a later version wrote."""

    @classmethod
    def from_mapping(cls, mapping: Mapping[str, float]) -> Self:
        names = {f.name.replace("_", "-"): f.name for f in fields(cls) if f.name != "unknown"}
        known = {names[key]: value for key, value in mapping.items() if key in names}
        return cls(**known, unknown={key: v for key, v in mapping.items() if key not in names})

    def _to_dict(self) -> dict[str, float]:
        known = {name: value for name, value in vars(self).items() if name != "unknown"}
        values = {name.replace("_", "-"): float(v) for name, v in known.items() if v is not None}
        return values | self.unknown

    def __getitem__(self, key: str) -> float:
        return self._to_dict()[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._to_dict())

    def __len__(self) -> int:
        return len(self._to_dict())

    def __or__(self, other: Mapping[str, float]) -> Self:
        return self.from_mapping({**self, **other})

    @classmethod
    def __get_pydantic_core_schema__(cls, _: Any, handler: Any) -> Any:
        return core_schema.no_info_after_validator_function(
            cls.from_mapping,
            handler(dict[str, float]),
            serialization=core_schema.plain_serializer_function_ser_schema(dict),
        )


@dataclass(eq=False, kw_only=True)
class Facts(Measurements):
    """The sizes and fractions of a protocol, as means over its folds."""

    train: float | None = None
    train_events: float | None = None
    test: float | None = None
    test_users: float | None = None
    ranked_users: float | None = None
    queries: float | None = None
    candidates: float | None = None
    unseen_users: float | None = None
    unseen_items: float | None = None
    seen_pairs: float | None = None
    new_item_hits: float | None = None
    before_training_ends: float | None = None
    relevant: float | None = None
    lowest: float | None = None
    highest: float | None = None
    mean_rmse: float | None = None
    negatives: float | None = None
    folds: float | None = None
    train_share: float | None = None
    repeats: float | None = None
    trials: float | None = None
    unbid_queries: float | None = None


@dataclass(eq=False, kw_only=True)
class AuditRates(Measurements):
    """Fractions of a row's predictions and lists that qualify its metric values."""

    fallback: float | None = None
    fallback_lists: float | None = None
    clipped: float | None = None
    tied: float | None = None
    once_rated: float | None = None
    missing_users: float | None = None
    short_lists: float | None = None
    missing_pairs: float | None = None
    unknown_users: float | None = None
    unknown_items: float | None = None
    excluded_items: float | None = None
    repeated_items: float | None = None
    hits_gained: float | None = None
    error_removed: float | None = None
