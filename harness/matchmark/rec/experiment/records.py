"""The data, the protocols and the metrics of a run, as the result file records them."""

import numpy as np

from matchmark._util.arrays import compute_digest
from matchmark.errors import translate_plugin_errors
from matchmark.plugin.specs import get_spec
from matchmark.rec.contracts.metric import ListMetric, Metric, RatingMetric, get_metric_description
from matchmark.rec.data.dataset import Dataset
from matchmark.rec.data.long_tail import compute_long_tail_curve
from matchmark.rec.experiment.protocols import ProtocolPlan
from matchmark.rec.splitting.folds import FoldPlan
from matchmark.results.analysis.statistics import compute_mean
from matchmark.results.measurements import Facts
from matchmark.results.schema import Chart, Input, MetricInfo, Protocol, Setting

_FRACTIONS = Facts(unseen_users=0, unseen_items=0, seen_pairs=0, new_item_hits=0)


def describe_input(dataset: Dataset) -> Input:
    ratings = dataset.ratings
    features = {"item features": ratings.item_features, "user features": ratings.user_features}
    return Input(
        name=dataset.name,
        users=ratings.n_users,
        items=ratings.n_items,
        ratings=len(ratings),
        hashes={"ratings": dataset.events.digest}
        | {name: f.digest for name, f in features.items() if f},
        notes=list(dataset.notes),
    )


def describe_protocol(dataset: Dataset, plan: ProtocolPlan, metrics: dict[str, Metric]) -> Protocol:
    folds, ratings, config = plan.folds, dataset.ratings, plan.folds[0].config
    pools_folds = folds[0].split.pools_folds
    means = {name: compute_mean([fold.facts[name] for fold in folds]) for name in folds[0].facts}
    for name in means.keys() & _FRACTIONS.keys() if pools_folds else ():
        weights = [fold.facts.test or 0 for fold in folds]
        means[name] = float(np.average([fold.facts[name] for fold in folds], weights=weights))
    facts = Facts(folds=len(folds), train_share=plan.train_fraction) | means
    settings: dict[str, Setting] = {
        "seen": config.seen != "exclude" and config.seen,
        "test-users": config.test_users != "all" and config.test_users,
        "new-items": config.new_items,
        "negatives": config.negatives and compute_digest(*(f.negatives_digest for f in folds)),  # type: ignore[dict-item]
        "pooled folds": pools_folds,
        "target": ",".join(config.target),
        "rank-users": config.rank_users and f"{config.rank_users} drawn with seed {config.seed}",
    }
    test_digest = compute_digest(*(fold.digest for fold in folds))
    settings = {"test ratings": test_digest, "relevant": facts.relevant} | {
        name: value for name, value in settings.items() if value
    }
    facts.negatives = config.negatives if isinstance(config.negatives, int) else None
    bases = {}
    for key, metric in metrics.items():
        with translate_plugin_errors(f"the metric {key} failed"):
            if basis := metric.basis(ratings):
                bases[describe_metric(metric).name] = str(basis)
    counts = np.bincount(ratings.items, minlength=ratings.n_items)
    curve = compute_long_tail_curve(counts, counts)
    return Protocol(
        track="rec",
        input=dataset.name,
        split=plan.label,
        whole_split=plan.split,
        split_spec=plan.split_spec,
        reason=plan.reason,
        item_scope=plan.item_scope,
        skipped_folds=list(folds[0].skipped_folds),
        folds=[*map(_get_fold_label, folds)] if len(folds) > 1 else [],
        settings=settings,
        bases=bases,
        facts=facts,
        charts={"tail": Chart(x=curve.x, y=curve.y)} if curve else {},
    )


def _get_fold_label(fold: FoldPlan) -> str:
    """The first day of a window in time; otherwise nothing."""
    times = fold.events.times
    if not fold.split.needs_times or times is None or fold.events.undated:
        return ""
    return str(np.datetime64(int(times[fold.parts.test].min()), "s").astype("datetime64[D]"))


def describe_metric(metric: Metric) -> MetricInfo:
    with translate_plugin_errors(f"the metric {type(metric).__name__} is invalid"):
        spec = get_spec(metric).with_values(
            {"k": metric.k} if isinstance(metric, ListMetric) else {}
        )
        return MetricInfo(
            name=spec.name.removesuffix(metric.name_suffix),
            spec=str(spec),
            meaning=get_metric_description(type(metric)),
            on_lists=isinstance(metric, ListMetric),
            on_training=isinstance(metric, RatingMetric) and metric.on_training,
            higher_is_better=metric.higher_is_better,
            table=metric.table,
            definition=f"version {metric.version}",
            floor=metric.floor,
            in_rating_units=metric.in_rating_units,
        )
