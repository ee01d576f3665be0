"""The bundled metrics and splits."""

import matchmark as mm
lazy from matchmark_protocols import (
    diversity,
    random_splits,
    rating_error,
    time_splits,
    top_k,
    zero_one,
)


@mm.hookimpl
def matchmark_splits() -> list[type[mm.Split]]:
    return [
        time_splits.Auto,
        random_splits.Holdout,
        random_splits.KFold,
        random_splits.PerUser,
        time_splits.Last,
        time_splits.Temporal,
        time_splits.Next,
        time_splits.Rolling,
        random_splits.NewUsers,
        random_splits.ColdItems,
        random_splits.ColdUsers,
    ]


@mm.hookimpl
def matchmark_metrics() -> list[type[mm.Metric]]:
    """The first metric of each table is its sort key."""
    return [*rating_error.METRICS, *zero_one.METRICS, *top_k.METRICS, *diversity.METRICS]
