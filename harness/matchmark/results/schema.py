"""The schema of a result file, which docs/results.md documents."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, JsonValue, computed_field

from matchmark.results.measurements import AuditRates, Facts

FORMAT = 1

Track = Literal["rec", "ads"]
AdClass = Literal["small bids", "equal small bids", "matching", "any bids", "impression logs"]
"""The classes of ad input, in the order in which they are reported."""
Setting = str | int | float | bool | None


class Record(BaseModel):
    """An object in the result file: strict JSON, so no NaN or infinity."""

    model_config = ConfigDict(allow_inf_nan=False, defer_build=True)


class Diagnostic(Record):
    """A warning about a protocol, or a label of an ad row. Logic reads all but its `message`."""

    code: str
    severity: Literal["major", "minor"] = "major"
    """`minor` if it cannot change which model or policy is best."""
    parameters: dict[str, Any] = {}
    """JSON values. `rate`, if present, is the size of the problem."""
    message: str = ""
    """Its sentence, which `reports.messages` writes when the result is assembled."""

    @property
    def identity(self) -> tuple[str, str]:
        """Equal for diagnostics of one problem. Rates are compared to two significant digits."""
        values = self.parameters
        return self.code, repr(_round_floats(values) if "rate" in values else values)


def _round_floats(value: object) -> object:
    if isinstance(value, dict):
        return {key: _round_floats(item) for key, item in value.items()}
    return f"{value:.2g}" if isinstance(value, float) else value


class Input(Record):
    """One data set or market."""

    name: str
    track: Track = "rec"
    spec: str | None = None
    """An ad instance's canonical spec."""
    hashes: dict[str, str] = {}
    """A content hash of each table, such as `ratings` or `item features`."""
    notes: list[str] = []
    users: int | None = None
    items: int | None = None
    ratings: int | None = None
    advertisers: int | None = None
    keywords: int | None = None
    queries: int | None = None
    about: str | None = None
    """The purpose of a named ad input."""
    classes: list[AdClass] = []
    """The classes of ad input that it belongs to, the narrowest first."""
    realistic: bool | None = None
    """Whether an ad input models real traffic, and is not adversarial."""


class Protocol(Record):
    """How the rows of one input and split were measured."""

    track: Track
    input: str
    split: str
    """A display label. The next three fields hold its components."""
    whole_split: str | None = None
    """The split without its training fraction."""
    split_spec: str | None = None
    """The spec of the split that ran; None for a given test file."""
    reason: str | None = None
    """Why `--split auto` selected that split."""
    item_scope: Literal["all", "new"] | None = None
    """Which of the two leaderboards of `--seen auto` this is, if it made two."""
    skipped_folds: list[str] = []
    order: str | None = None
    """The order of an ad stream."""
    learner: str | None = None
    """The click-rate learner's canonical spec."""
    folds: list[str] = []
    """If there are several folds, the start date of each test set, or else an empty string."""
    settings: dict[str, Setting] = {}
    """The settings that must be equal for two results to be comparable."""
    bases: dict[str, str] = {}
    """By metric `name`, the data that it is computed from, where that varies."""
    facts: Facts = Field(default_factory=Facts)
    diagnostics: list[Diagnostic] = []
    """Where the metric values could mislead, the most severe first."""
    charts: dict[str, Chart] = {}

    @property
    def protocol_key(self) -> tuple[str, str, str]:
        return self.track, self.input, self.split

    @computed_field  # type: ignore[prop-decorator]
    @property
    def warnings(self) -> list[str]:
        return [diagnostic.message for diagnostic in self.diagnostics]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def minor_warnings(self) -> int:
        return len(self.diagnostics) - len(self.major_warnings)

    @property
    def major_warnings(self) -> list[str]:
        """The messages of the diagnostics that could change which model is best."""
        return [d.message for d in self.diagnostics if d.severity == "major"]


class MetricInfo(Record):
    """The metadata of a metric."""

    name: str = ""
    """Without its k and its parameters."""
    spec: str = ""
    """Its canonical spec."""
    meaning: str = ""
    """What it measures, in a sentence."""
    on_lists: bool = False
    on_training: bool = False
    higher_is_better: bool | None
    """None for a statistic of the input, which is never gated."""
    table: str
    """The leaderboard that shows it."""
    definition: str
    """Changes whenever the metric's meaning does."""
    floor: float = 0.0
    """The regression tolerance; a fraction of the rating range if `in_rating_units`."""
    in_rating_units: bool = False


class Chart(Record):
    """The data points of a chart."""

    x: list[float]
    y: list[float]
    labels: list[str] = []


class Step(Record):
    """One query of a trace."""

    query: str
    offers: list[str] = []
    shown: list[str] = []
    left: dict[str, float] = {}
    """The bidders' remaining budgets, after the charge."""


class AdFacts(Record):
    """The optimum, guarantees and diagnostics that qualify an ad row's ratio."""

    optimum_method: str
    optimum_exact: bool
    guarantee: float | None = None
    """The policy's proven ratio, where this input meets the proof's assumptions."""
    class_guarantees: dict[str, float] = {}
    """Its proven ratio over each class of input that this one belongs to, where it has one."""
    diagnostics: list[Diagnostic] = []
    trace: list[Step] = []

    @computed_field  # type: ignore[prop-decorator]
    @property
    def labels(self) -> list[str]:
        return [diagnostic.message for diagnostic in self.diagnostics]


class Row(Record):
    """One model or policy on one input and split."""

    track: Track
    spec: str
    key: str
    input: str
    split: str
    status: Literal["ok", "error", "timeout", "memory", "crashed"]
    message: str | None = None
    traceback: str | None = None
    """Of the exception that failed the row: the frames outside matchmark's core, if any."""
    metrics: dict[str, float] = {}
    seconds: dict[str, float] = {}
    cached: bool = False
    """Whether some of `seconds` were measured by an earlier run."""
    parameters: dict[str, str] = {}
    """Every parameter, defaults included."""
    baseline_for: str | None = None
    """The baseline role of its class: see `Component.baseline_for`."""
    has_outdated_lists: bool | None = None
    """Set on loading if new users got the harness's lists, where the model now makes its own."""
    random: bool | None = None
    """Whether the model drew random numbers."""
    samples: dict[str, list[float]] = {}
    """Each metric's value in each repeat or trial, where there were several."""
    folds: dict[str, list[float | None]] = {}
    """Each metric's value in each fold, where there were several."""
    intervals: dict[str, tuple[float, float]] = {}
    """95% intervals."""
    p_values: dict[str, float] = {}
    """Of the difference from the metric's best row, after Holm's correction."""
    tallies: dict[str, str] = {}
    """Each metric's sums over groups of users, packed, for a paired test with another result."""
    slices: dict[str, dict[str, float]] = {}
    audit: AuditRates = Field(default_factory=AuditRates)
    charts: dict[str, Chart] = {}
    swept: dict[str, str] = {}
    """The parameters that a sweep or tuning set."""
    ads: AdFacts | None = None

    @property
    def protocol_key(self) -> tuple[str, str, str]:
        return self.track, self.input, self.split

    @property
    def identity(self) -> tuple[str, str, str, str]:
        """The key that matches this row to its counterpart in another result."""
        return self.track, self.key, self.input, self.split

    @property
    def is_mostly_fallback(self) -> bool:
        return (self.audit.fallback_lists or 0) > 0.5

    def has_rank(self, metric: MetricInfo) -> bool:
        """A row whose lists are mostly the harness's has no rank by a top-k `metric`."""
        return not (metric.on_lists and self.is_mostly_fallback)

    @property
    def seeds(self) -> int:
        """The number of repeats or trials."""
        return max(map(len, self.samples.values()), default=1)


class Trial(Record):
    """One hyperparameter setting that tuning evaluated, with its validation score."""

    model: str
    split: str
    fold: int
    spec: str
    metric: str
    value: float | None
    """None if the model failed."""
    chosen: bool = False
    input: str = ""
    edges: dict[str, Literal["lowest", "highest"]] = {}
    """For a selected setting, the parameters at a boundary of the search range."""


class Origin(Record):
    """The date, commit and options of a run."""

    date: str | None = None
    """In UTC, as ISO 8601."""
    commit: str | None = None
    modified: bool = False
    """Whether tracked files differed from that commit."""
    command: str | None = None
    options: dict[str, JsonValue] = {}
    """The options that were not at their defaults, as an experiment file gives them."""


class Section(Record):
    """One track's contribution to a result."""

    inputs: list[Input] = []
    protocols: list[Protocol] = []
    metrics: dict[str, MetricInfo] = {}
    rows: list[Row] = []
    tuning: list[Trial] = []
