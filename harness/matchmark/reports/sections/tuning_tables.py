"""The hyperparameter settings that tuning evaluated and selected."""

from collections import Counter

from matchmark.reports.document import ReportTable
from matchmark.reports.messages import format_message
from matchmark.reports.sections.common import format_metric
from matchmark.results.analysis.verdict_warnings import detect_range_boundaries
from matchmark.results.result import Result
from matchmark.results.schema import Trial

_MAX_TRIALS = 10


def build_tuning_tables(result: Result) -> list[ReportTable]:
    """A table for each data set and split."""
    by_split: dict[tuple[str, str], list[Trial]] = {}
    for trial in result.tuning:
        by_split.setdefault((trial.input, trial.split), []).append(trial)
    tables = []
    for (input_name, split), trials in by_split.items():
        trial_counts = Counter((trial.model, trial.fold) for trial in trials)
        failure_counts = Counter((t.model, t.fold) for t in trials if t.value is None)
        selected = [trial for trial in trials if trial.chosen]
        subtitle = f"Evaluated on validation data from each training set of {split}."
        notes = ["* was selected, refitted on the whole training set, and tested once."]
        if len(by_split) == len(trial_counts) == 1:  # there is space for the runners-up
            title, headers = f"Tuning {trials[0].model}", ["setting", trials[0].metric]
            sign = -1 if result.metrics[trials[0].metric].higher_is_better else 1
            trials.sort(key=lambda t: (t.value is None, sign * (t.value or 0)))
            cells = [[trial.spec, _format_score(trial)] for trial in trials[:_MAX_TRIALS]]
            if len(trials) > _MAX_TRIALS:
                notes.append(f"{_MAX_TRIALS} of {len(trials)} are shown; the result file has all.")
        else:
            title = f"Tuning ({input_name}, {split})" if len(by_split) > 1 else "Tuning"
            headers, cells = ["setting", "fold", "trials", "failed", "metric", "value"], []
            for t in selected:
                counts = t.fold, trial_counts[t.model, t.fold], failure_counts[t.model, t.fold]
                cells.append([t.spec, *map(str, counts), t.metric, _format_score(t)])
        notes += map(format_message, detect_range_boundaries(selected))
        text_columns = tuple(n for n, name in enumerate(headers) if name in ("setting", "metric"))
        tables.append(ReportTable(title, headers, cells, subtitle, notes, text_columns))
    return tables


def _format_score(trial: Trial) -> str:
    return "failed " if trial.value is None else format_metric(trial.value) + " *"[trial.chosen]
