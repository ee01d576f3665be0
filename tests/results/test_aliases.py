"""Aliases of a split, instance, learner or metric are comparable; different ones are not."""

from dataclasses import dataclass

import pytest

import matchmark as mm
from matchmark.results.migration import upgrade_result
from matchmark.results.schema import Section
from support import ROOT, make_ratings_frame

FIXTURES = ROOT / "tests" / "fixtures" / "format-1"
PLUGIN = """
from dataclasses import dataclass
import matchmark as mm

@dataclass
class Misses(mm.RatingMetric):
    name = "misses"
    higher_is_better = False
    stars: float = 1.0
    def measure(self, scored):
        return (abs(scored.predicted - scored.truth) >= self.stars).mean()

@mm.hookimpl
def matchmark_metrics():
    return [Misses]
"""


def get_verdicts(baseline, current):
    return [finding.verdict for finding in mm.compare(baseline, current).findings]


def test_split_and_metric_aliases_are_comparable(tmp_path):
    (tmp_path / "misses.py").write_text(PLUGIN)
    common = {"data": make_ratings_frame(), "model": "baseline", "train_share": [0.5, 1]}
    common["plugin"] = [tmp_path / "misses.py"]
    short = mm.run_rec(**common, split=["holdout", "kfold", "last"], metric="misses")
    splits = ["last:share=0.2", "holdout:test=0.2", "kfold:k=5"]
    long = mm.run_rec(**common, split=splits, metric=["misses:stars=2", "misses:stars=1"])
    assert get_verdicts(short, long) == ["same"] * 6
    long.rows[0].metrics["misses:stars=1"] += 0.1
    assert sorted(get_verdicts(short, long)) == ["same"] * 5 + ["worse"]
    assert long.rows[0].split == "last:share=0.2 train-share=0.5"
    with pytest.raises(mm.NotComparableError, match="the metric misses:stars=2"):
        mm.compare(long, short)


def test_instance_and_learner_aliases_are_comparable():
    def run_greedy(instance, ctr):
        return mm.run_ads(instance=instance, policy="greedy", ctr=ctr, trials=2)

    short = run_greedy("triangular", "ucb")
    assert get_verdicts(short, run_greedy("triangular:n=10", "ucb:exploration=1")) == ["same"] * 2
    with pytest.raises(mm.NotComparableError, match="ctr=ucb before"):
        mm.compare(short, run_greedy("triangular:n=10", "ucb:exploration=2"))


def test_adaptive_instances_with_equal_hashes_are_not_aliases():
    @dataclass
    class Drops(mm.AdaptiveInstance):
        advertiser: int = 0

        def build(self):
            return mm.Market.from_arrays([1, 1], [0, 1], [0, 0]).with_queries(["k1"])

        def withdraw(self, remaining, bidding):
            return [self.advertiser]

    with pytest.raises(mm.NotComparableError, match="the data differs"):
        mm.compare(
            *(mm.run_ads(instance=Drops(advertiser), policy="greedy") for advertiser in (0, 1))
        )


def test_stored_split_matches_its_alias():
    short, long = (mm.Result.load(FIXTURES / f"{name}.json") for name in ("rec", "sweep"))
    long.rows[0].key = "mf-bias"
    findings = mm.compare(long, short, metric=["rmse"]).findings
    assert [(f.key, f.split) for f in findings if f.metric] == [("mf-bias", "holdout:test=0.2")]


def test_migration_fills_fields_from_labels():
    ads, sweep = (mm.Result.load(FIXTURES / f"{name}.json") for name in ("ads", "sweep"))
    assert (ads.protocols[0].order, ads.protocols[0].learner) == ("given", "thompson")
    assert sweep.protocols[0].bases == {"diversity": "who rated the items (no categories given)"}
    infos = [sweep.metrics[name] for name in ("precision", "precision@10")]
    assert [(m.name, m.on_lists) for m in infos] == [("precision", False), ("precision", True)]
    protocol = {"track": "rec", "input": "a", "split": "last train-share=0.5"}
    document = {"protocols": [protocol], "rows": []}
    upgrade_result(section := Section(**document), document)
    assert section.protocols[0].whole_split == "last"


def test_basis_is_compared_in_old_and_new_fields():
    before, after = (mm.Result.load(FIXTURES / "sweep.json") for _ in range(2))
    del after.protocols[0].settings["basis of diversity"]
    assert mm.compare(before, after).passed
    after.protocols[0].bases["diversity"] = "categories"
    with pytest.raises(mm.NotComparableError, match="the basis of diversity differs"):
        mm.compare(before, after)
