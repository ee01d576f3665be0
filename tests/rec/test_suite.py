"""Default model selection."""

from dataclasses import replace

import pytest

import matchmark as mm
from matchmark import testing
from matchmark.options.commands import RecCommand
from matchmark.plugin.registry import Registry
from matchmark.rec.experiment.config import RecConfig
from matchmark.rec.experiment.planning import plan_runs, select_components
from matchmark.rec.splitting.targets import FoldConfig

IMPLICIT_MODELS, SEQUENCE_MODELS = {"graph-filter", "rp3beta", "bpr"}, {"markov", "sequence-rules"}


@pytest.mark.parametrize(
    ("data", "options", "expected"),
    [
        ({}, {}, set()),
        ({}, {"suite": "full"}, IMPLICIT_MODELS | SEQUENCE_MODELS),
        ({}, {"model": ["rp3beta"]}, {"rp3beta"}),
        ({}, {"sweep": {"rp3beta": {"k": [5, 10]}}}, {"rp3beta"}),
        ({"implicit": True}, {}, IMPLICIT_MODELS | SEQUENCE_MODELS),
        ({"implicit": True, "times": None}, {}, IMPLICIT_MODELS),
    ],
)
def test_implicit_feedback_models_run_on_ratings_only_if_requested(data, options, expected):
    ratings, command = replace(testing.sample_ratings(), **data), RecCommand.validate(options)
    ids = ([*map(str, range(n))] for n in (ratings.n_users, ratings.n_items))
    config = command.to_config(RecConfig, source="sample", folds=command.to_config(FoldConfig))
    components = select_components(config, registry := Registry())
    [plan] = plan_runs([components], [mm.Dataset("sample", ratings, *ids)], [config], registry)
    assert {grid.model.key for grid in plan.models} & (
        IMPLICIT_MODELS | SEQUENCE_MODELS
    ) == expected
