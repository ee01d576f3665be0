"""The recommender track: each model on each fold, then a row for each model and split."""

from dataclasses import dataclass, field, replace
from itertools import zip_longest
from typing import Any, cast

from matchmark.errors import InputError
from matchmark.execution.session import Session
from matchmark.execution.tasks.task import Task, TaskOutcome
from matchmark.plugin.configure import Configured
from matchmark.rec.contracts.metric import Metric, RatingMetric
from matchmark.rec.data.seeds import get_fit_seed
from matchmark.rec.evaluation.evaluate import Evaluation, evaluate_model
from matchmark.rec.experiment import export, records
from matchmark.rec.experiment.audit import audit_protocol
from matchmark.rec.experiment.planning import RecPlan
from matchmark.rec.experiment.protocols import ProtocolPlan
from matchmark.rec.experiment.rows import RowPlan, Runs, build_leaderboard
from matchmark.rec.splitting.folds import FoldPlan, get_validation_split, share_folds
from matchmark.results.analysis.statistics import GroupSums
from matchmark.results.schema import Row, Section


def run_plan(plan: RecPlan, session: Session) -> Section:
    """Evaluate every variant, without tuning."""
    row_plans = []
    for protocol in plan.protocols:
        variants = {v.model.key: v for grid in plan.get_models(protocol) for v in grid.variants}
        count = len(protocol.folds)
        row_plans.append([RowPlan(v.model.spec, key, [v] * count) for key, v in variants.items()])
    return run_rows(plan, row_plans, session)


def run_rows(plan: RecPlan, row_plans: list[list[RowPlan]], session: Session) -> Section:
    """Evaluate each protocol's rows on its test sets, with the seeds that `plan` requests."""
    directories = export.prepare_directories(plan, row_plans, session.config.inputs)
    metrics = {name: records.describe_metric(metric) for name, metric in plan.metrics.items()}
    boards: list[_Leaderboard] = []
    for protocol, rows in zip(plan.protocols, row_plans, strict=True):
        board = _Leaderboard(protocol, rows, {row.key: [] for row in rows})
        board.seed_counts = dict.fromkeys(board.runs, plan.repeats)
        if protocol.item_scope == "new":
            board.primary = boards[-1]
        boards.append(board)
    unfinished, label = boards, "Models"
    while unfinished:
        _fit_missing(plan, unfinished, session, label, with_exports=bool(directories))
        for board in unfinished:
            runs = list(board.runs.values())
            board.rows = build_leaderboard(
                plan.dataset, board.protocol, board.row_plans, runs, metrics, session.seed
            )
            board.seed_counts |= plan.refits(board.rows, metrics)
        for board in boards:
            board.match_seed_counts()
        unfinished, label = [board for board in boards if board.list_missing_fits()], "More seeds"
    section = Section(inputs=[records.describe_input(plan.dataset)], metrics=metrics)
    for board in boards:
        for row in board.rows if directories else ():
            files = export.encode_row_files(plan.dataset, row, board.runs[row.key])
            try:  # a row that failed has none, and must not keep an earlier run's
                directories[row.split, row.key].write(files)
            except InputError as error:
                session.failed_writes.append(error)
        record = records.describe_protocol(plan.dataset, board.protocol, plan.metrics)
        record.facts.repeats = plan.repeats
        record.diagnostics = audit_protocol(record, board.rows, metrics)
        section.protocols.append(record)
        section.rows += board.rows
    return section


@dataclass(eq=False)
class _Leaderboard:
    """One protocol's leaderboard, as its fits come in."""

    protocol: ProtocolPlan
    row_plans: list[RowPlan]
    runs: dict[str, Runs]
    seed_counts: dict[str, int] = field(default_factory=dict)
    rows: list[Row] = field(default_factory=list)
    primary: _Leaderboard | None = None
    """The leaderboard of all items, whose fits serve this one of new items."""

    def list_missing_fits(self) -> list[tuple[RowPlan, int]]:
        """The slowest models tend to be last, and should start first."""
        return [
            (row, repeat)
            for row in reversed(self.row_plans)
            for repeat in range(len(self.runs[row.key]), self.seed_counts[row.key])
        ]

    def has_failed(self, key: str) -> bool:
        return any(outcome.status != "ok" for folds in self.runs[key] for outcome in folds)

    def match_seed_counts(self) -> None:
        """Give a row the same seeds here and in `primary`, so that no fit is done twice."""
        if (primary := self.primary) is None:
            return
        for key in self.runs.keys() & primary.runs.keys():
            if not (self.has_failed(key) or primary.has_failed(key)):
                count = max(self.seed_counts[key], primary.seed_counts[key])
                self.seed_counts[key] = primary.seed_counts[key] = count


def _fit_missing(
    plan: RecPlan, boards: list[_Leaderboard], session: Session, label: str, with_exports: bool
) -> None:
    pending = [(board, *fit) for board in boards for fit in board.list_missing_fits()]
    fits: dict[object, list[tuple[_Leaderboard, RowPlan, int, int]]] = {}
    for board, row, repeat in pending:
        for index, (model, _) in enumerate(row.variants):
            # A validation set follows --seen, so a model that uses one has a fit for each value.
            owner = board if model.component.needs_validation else board.primary or board
            fits.setdefault((owner, row.key, model.key, repeat, index), []).append(
                (board, row, repeat, index)
            )
    tasks = []
    for uses in fits.values():
        board, row, repeat, index = uses[0]
        metrics = board.protocol.filter_metrics(plan.metrics)
        if board.has_failed(row.key):  # while ranking; its rating metrics still need seeds
            metrics = {name: m for name, m in metrics.items() if isinstance(m, RatingMetric)}
        model, folds = row.variants[index].model, [use[0].protocol.folds[index] for use in uses]
        tasks.append(
            create_fold_task(model, folds, metrics, index, repeat, not index + repeat, with_exports)
        )

    def spill_group_sums(evaluations: list[Evaluation]) -> list[Evaluation]:
        """They are most of an evaluation, and a large sweep's would fill the memory."""
        spill = session.spill_file.put
        return [
            e._replace(group_sums=cast(dict[str, GroupSums], spill(e.group_sums)))
            for e in evaluations
        ]

    outcomes: dict[object, TaskOutcome[Any]] = {}
    for uses, outcome in zip(
        fits.values(), session.execute(tasks, label, spill_group_sums), strict=True
    ):
        for (board, row, repeat, index), evaluation in zip_longest(uses, outcome.value or ()):
            outcomes[board, row.key, repeat, index] = replace(outcome, value=evaluation)  # type: ignore[arg-type]
    for board, row, repeat in pending:
        indexes = range(len(row.variants))
        board.runs[row.key].append([outcomes[board, row.key, repeat, index] for index in indexes])


def create_fold_task(
    model: Configured,
    folds: list[FoldPlan],
    metrics: dict[str, Metric],
    index: int = 0,
    repeat: int = 0,
    with_charts: bool = False,
    with_exports: bool = False,
) -> Task[list[Evaluation]]:
    """One fit, evaluated on `folds`, which differ only in whether seen items are allowed."""
    seed = get_fit_seed(folds[0].config.seed, index, repeat)
    validation = get_validation_split(folds[0].split) if model.component.needs_validation else None
    arguments = model.component, metrics, seed, with_charts, validation, with_exports
    return Task(model.spec, share_folds(folds), evaluate_model, *arguments)
