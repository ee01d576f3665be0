"""The configuration of an ad run and of a worst-case search. `options` documents each field."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from matchmark.errors import InputError

KNOWN_FORECAST = DEFAULT_CTR = "known"


@dataclass(frozen=True, kw_only=True)
class MarketConfig:
    seed: int
    slots: int
    budget_rule: Literal["skip", "cap"]
    policy: Any


@dataclass(frozen=True, kw_only=True)
class AdversaryConfig(MarketConfig):
    kind: Literal["matching", "equal", "general"]
    advertisers: int | None
    budget: int | None
    length: int | None
    spend_all: bool
    steps: int
    save: Path | None


@dataclass(frozen=True, kw_only=True)
class AdConfig(MarketConfig):
    suite: str
    instance: list[Any]
    bids: Any
    queries: Any
    graph: Path | None
    weights: Literal["use", "ignore"] | None
    impressions: Any
    capacities: Any
    free_disposal: bool
    forecast: Any
    degrade: int | None
    positions: tuple[float, ...]
    pricing: Literal["first", "gsp"]
    reserve: float
    order: Literal["given", "shuffle", "iid"]
    trials: int | None
    ctr: list[Any]
    trace: bool

    def __post_init__(self) -> None:
        if self.auction and self.graph is not None:
            raise InputError(f"--{next(iter(self.auction))} does not apply to --graph")

    @property
    def auction(self) -> dict[str, Any]:
        """The auction settings that differ from their defaults."""
        settings = {
            "positions": ",".join(f"{multiplier:.15g}" for multiplier in self.positions),
            "pricing": self.pricing != "first" and self.pricing,
            "reserve": self.reserve,
        }
        return {name: value for name, value in settings.items() if value}

    @property
    def keyword_options(self) -> list[str]:
        """The options that are set and do not apply to an impression log."""
        changed = {
            "--slots": self.slots > 1,
            "--budget-rule": self.budget_rule != "skip",
            "--ctr": any(spec != DEFAULT_CTR for spec in self.ctr),
        }
        return [name for name in changed if changed[name]] + [f"--{name}" for name in self.auction]

    @property
    def forecast_is_known(self) -> bool:
        return isinstance(self.forecast, str) and self.forecast == KNOWN_FORECAST
