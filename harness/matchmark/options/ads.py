"""Options of the ad track."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated, Literal

from annotated_types import Interval

from matchmark._util.text import format_count
from matchmark.errors import InputError
from matchmark.options import parsers
from matchmark.options.common import ComponentSpecs, File, Fraction, Table, declare_table
from matchmark.options.declarations import Options, Parsed, declare_option


class MarketOptions(Options):
    slots: Annotated[int, Interval(ge=1, le=1000)] = declare_option(1, "Ad slots per query.", "N")
    budget_rule: Literal["skip", "cap"] = declare_option(
        "skip", "Whether a bid above the remaining budget is skipped or capped."
    )
    trace: bool = declare_option(False, "Print each query's offers, allocation and budgets.")


class AdOptions(MarketOptions):
    instance: ComponentSpecs = declare_option([], "A named problem instance.", "SPEC")
    bids: Table = declare_table("Advertisers, keywords, bids, budgets, click rates.")
    queries: Table = declare_table("The keyword of each query, one per line.")
    graph: File = declare_option(None, "A bipartite graph to match.", "PATH.mtx", is_input=True)
    impressions: Table = declare_table(
        "Each impression's value to each advertiser, and optional cost."
    )
    capacities: Table = declare_table("Each advertiser's capacity or budget, for --impressions.")
    free_disposal: bool = declare_option(
        False, "Allow exceeding a capacity; only the highest values count."
    )
    forecast: Table = declare_table(
        "An earlier stream in the input's format; known uses the input itself.",
        metavar="PATH|known",
    )
    degrade: Annotated[int, Interval(ge=1, le=100)] | None = declare_option(
        None, "Also run with N levels of forecast noise.", "N"
    )
    weights: Literal["use", "ignore"] | None = declare_option(
        None, "Whether a graph's entries are edge weights.", "use|ignore"
    )
    positions: Parsed[str | Sequence[float], tuple[Fraction, ...]] = declare_option(
        (),
        "Click-through rate multiplier of each slot.",
        "1,0.5",
        parse=parsers.parse_list,
        show_default="all 1",
    )
    pricing: Literal["first", "gsp"] = declare_option("first", "First or generalized second price.")
    reserve: Annotated[float, Interval(ge=0, le=10**12)] = declare_option(
        0.0, "Minimum bid, and minimum price per click.", "AMOUNT"
    )
    policy: ComponentSpecs = declare_option([], "A policy.", "SPEC", short="-p")
    order: Literal["given", "shuffle", "iid"] = declare_option("given", "Query arrival order.")
    trials: Annotated[int, Interval(ge=1, le=1_000_000)] | None = declare_option(
        None, "Trials of a randomized run.", "N", show_default="100; down to 5 for large inputs"
    )
    ctr: ComponentSpecs = declare_option(
        [], "Click-through rate learner.", "SPEC", show_default="known"
    )

    def validate_combination(self) -> None:
        if (self.bids is None) != (self.queries is None):
            raise InputError("--bids and --queries must be given together")
        if self.degrade and self.forecast is None:
            raise InputError("--degrade needs a forecast: pass --forecast FILE or --forecast known")
        if (self.impressions is None) != (self.capacities is None):
            raise InputError("--impressions and --capacities must be given together")
        if self.weights and self.graph is None:
            raise InputError("--weights applies only to --graph")
        for previous, current in pairwise(self.positions):
            if current > previous:
                raise InputError(f"--positions must not increase: {current:g} after {previous:g}")
        if self.positions and self.explicit_values.get("slots") not in (None, len(self.positions)):
            slots = format_count(len(self.positions), "slot")
            raise InputError(f"--positions gives {slots}, and --slots {self.slots}")
        if round(self.reserve, 6) != self.reserve:
            raise InputError(f"--reserve={self.reserve}: expected at most six decimals")


class AdversaryOptions(MarketOptions):
    kind: Literal["matching", "equal", "general"] = declare_option(
        "matching", "Unit bids and budgets; unit bids; or any integer bids."
    )
    advertisers: Annotated[int, Interval(ge=1, le=8)] | None = declare_option(
        None, "Maximum number of advertisers.", "N", show_default="4; 3; 2"
    )
    budget: Annotated[int, Interval(ge=1, le=1000)] | None = declare_option(
        None, "Each budget; for general, the maximum bid and budget.", "B", show_default="1; 2; 20"
    )
    length: Annotated[int, Interval(ge=1, le=40)] | None = declare_option(
        None, "Maximum number of queries.", "N", show_default="N x B; general 4"
    )
    spend_all: bool = declare_option(False, "Only inputs whose optimum spends every budget.")
    steps: Annotated[int, Interval(ge=1, le=1_000_000)] = declare_option(
        1500, "Search steps per restart.", "N"
    )
    save: File = declare_option(
        None, "Output directory.", "DIRECTORY", show_default="worst-case-SPEC"
    )
