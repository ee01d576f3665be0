"""The description of each metric in a result."""

from dataclasses import dataclass

import matchmark as mm
from matchmark.plugin.registry import Registry
from matchmark.rec.experiment.records import describe_metric


@dataclass
class Undocumented(mm.ListMetric):
    name = "mine"
    higher_is_better = True

    def measure(self, lists):
        return 0.0


class Documented(Undocumented):
    """What it measures,
    in two lines.

    How it does so.
    """

    name = "documented"


def test_meaning_is_first_paragraph_of_non_inherited_docstring():
    assert describe_metric(Documented()).meaning == "What it measures, in two lines."
    assert describe_metric(Undocumented()).meaning == ""


def test_bundled_metrics_have_distinct_meanings():
    meanings = [describe_metric(cls()).meaning for cls in Registry().get_classes("metric").values()]
    assert len(set(filter(None, meanings))) == len(meanings) > 20
