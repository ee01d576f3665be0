"""Resolving the splits and `--seen` of a run into its protocols."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

from matchmark.errors import InputError, format_suggestion, translate_plugin_errors
from matchmark.plugin.registry import Registry
from matchmark.plugin.specs import get_spec
from matchmark.rec.contracts.metric import ListMetric, Metric
from matchmark.rec.contracts.split import GivenQuerySplit, GivenSplit, Split
from matchmark.rec.data.dataset import Dataset
from matchmark.rec.experiment.config import RecConfig
from matchmark.rec.splitting.folds import FoldPlan, plan_folds, subsample_training_set
from matchmark.results.schema import Protocol

AUTO = "auto"
_MIN_REPEAT_FRACTION = 0.1
"""From this fraction of test pairs that repeat a known pair, both kinds of list are evaluated."""


class ProtocolPlan(NamedTuple):
    """One split of the data, with one fraction of its training set and one value of `--seen`."""

    label: str
    split: str
    """`label` without the training fraction."""
    folds: list[FoldPlan]
    train_fraction: float
    split_spec: str | None
    reason: str | None
    """Why the split was selected, if it was not named."""
    item_scope: Literal["all", "new"] | None
    """Set if `--seen auto` made a pair of protocols. `new` directly follows `all`."""

    @property
    def is_lists_only(self) -> bool:
        return self.item_scope == "new" or self.folds[0].split.asks_queries

    def filter_metrics(self, metrics: Mapping[str, Metric]) -> dict[str, Metric]:
        return {
            n: m for n, m in metrics.items() if isinstance(m, ListMetric) or not self.is_lists_only
        }


class _ResolvedSplit(NamedTuple):
    spec: str | None
    split: Split
    reason: str | None = None


def select_splits(config: RecConfig, registry: Registry) -> dict[str, Split]:
    splits = {
        split.key: split.component
        for split in registry.select_components("split", config.split or [AUTO])
    }
    for key, split in splits.items() if config.test is not None else ():
        if key != AUTO and not split.asks_queries:
            raise InputError(f"give either a test file or the split {key}, not both")
    return splits


def plan_protocols(
    dataset: Dataset,
    splits: Mapping[str, Split],
    config: RecConfig,
    registry: Registry,
    has_lists: bool = True,
    baseline: Sequence[Protocol] = (),
) -> list[ProtocolPlan]:
    """`baseline` holds the gate's protocols for `dataset`, which replace what is `auto`."""
    _validate_target(config.folds.target, dataset)
    if (relevant := config.folds.relevant) is not None and relevant > (
        top := dataset.ratings.scale[1]
    ):
        raise InputError(f"relevant = {relevant:g} is above the highest rating, {top:g}")
    fold_config, protocols = replace(config.folds, seen="exclude"), []
    if dataset.given_negatives is not None:  # validation data draws as many
        fold_config = replace(
            fold_config, negatives=max([1, *map(len, dataset.given_negatives.values())])
        )
    for spec, split, reason in _resolve_splits(dataset, splits, registry, baseline):
        name = spec or "given"
        _validate_order(name, split, dataset)
        folds = plan_folds(dataset.events, split, name, fold_config)
        folds = [replace(fold, file_negatives=dataset.given_negatives) for fold in folds]
        name += f" (sampled: {fold_config.negatives} negatives)" if fold_config.negatives else ""
        modes = [config.folds.seen]
        if modes == [AUTO]:
            modes = _resolve_seen(folds, spec, baseline) if has_lists else ["exclude"]
        for fraction in sorted(set(config.train_share or [1])):
            samples = [subsample_training_set(fold, fraction) for fold in folds]
            for seen in modes:
                scope: Literal["all", "new"] | None = (
                    None if len(modes) == 1 else "all" if seen == "allow" else "new"
                )
                whole = f"{name} ({scope} items)" if scope else name
                label = whole if fraction == 1 else f"{whole} train-share={fraction:g}"
                plans = (
                    samples
                    if seen == "exclude"
                    else [replace(f, config=replace(f.config, seen=seen)) for f in samples]
                )
                protocols.append(ProtocolPlan(label, whole, plans, fraction, spec, reason, scope))
    return protocols


def _resolve_splits(
    dataset: Dataset, splits: Mapping[str, Split], registry: Registry, baseline: Sequence[Protocol]
) -> Iterator[_ResolvedSplit]:
    test, valid = dataset.given_test, dataset.given_valid
    stored_specs = [protocol.split_spec for protocol in baseline if protocol.split_spec]
    if list(splits) == [AUTO] and stored_specs and test is None:
        splits = {
            split.key: split.component
            for split in registry.select_components("split", stored_specs)
        }
    for key, split in splits.items():
        if test is not None and key == AUTO:
            yield _ResolvedSplit(None, GivenSplit(test, valid))
        elif test is not None and split.asks_queries:
            yield _ResolvedSplit(key, GivenQuerySplit(test, valid, split=split))
        elif key == AUTO and dataset.time_problem:  # dated data must not be split at random
            raise InputError(f"{dataset.time_problem}. To ignore the times, name a random --split")
        else:
            with translate_plugin_errors(f"resolve of the split {key} failed"):
                resolved, reason = split.resolve(dataset.events) or (split, None)
            spec = key if resolved is split else str(get_spec(resolved))
            if resolved is split or spec not in splits:
                yield _ResolvedSplit(spec, resolved, reason)


def _resolve_seen(
    folds: list[FoldPlan], spec: str | None, baseline: Sequence[Protocol]
) -> list[str]:
    if baseline := [p for p in baseline if p.split_spec == spec] or baseline:
        return sorted({str(protocol.settings.get("seen", "exclude")) for protocol in baseline})
    pair_counts = [fold.facts.test or 0 for fold in folds]
    repeat_count = sum(
        n * (f.facts.seen_pairs or 0) for n, f in zip(pair_counts, folds, strict=True)
    )
    has_repeats = round(repeat_count) / sum(pair_counts) >= _MIN_REPEAT_FRACTION
    return ["allow", "exclude"] if has_repeats else ["exclude"]


def _validate_order(name: str, split: Split, dataset: Dataset) -> None:
    if split.needs_times and dataset.events.times is None:
        raise InputError(dataset.time_problem or f"{name} needs times, and {dataset.name} has none")
    if split.needs_times and dataset.events.undated and not split.order_suffices:
        raise InputError(f"{name} needs dates, and {dataset.name} has only an order; try last")


def _validate_target(target: Sequence[str], dataset: Dataset) -> None:
    kinds = dataset.events.kind_names
    if target and not kinds:
        raise InputError(
            f"--target needs kinds of event, and {dataset.name} was read with none; --implicit "
            "reads a column of them in place of ratings, and --columns can name it"
        )
    for kind in target:
        if kind not in kinds:
            raise InputError(
                f"--target: no event read is '{kind}'; {format_suggestion(kind, kinds)}"
            )
