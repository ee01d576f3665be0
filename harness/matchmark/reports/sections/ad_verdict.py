"""The verdict's statements on ad policies and click-rate learners."""

from matchmark._util.text import join_names
from matchmark.reports.document import Statement
from matchmark.reports.sections.ad_text import format_guarantee
from matchmark.results.analysis import ad_winners
from matchmark.results.result import Result
from matchmark.results.schema import Row

_MAX_NAMES = 3


def build_ad_verdict(result: Result) -> list[Statement]:
    """The best learner, the safest policy, and the policy with the highest revenue."""
    learner, safest, revenue_winners, policy_count = ad_winners.find_ad_winners(result)
    topics = ("Safest policy", "Best revenue") if policy_count > 1 else ("Policy", "Policy")
    entries = [("Best learner", learner.name, _describe_learner(learner))] if learner else []
    entries += [(topics[0], safest.worst.row.spec, _describe_safest(safest))] if safest else []
    entries += [(topics[1], w.best.row.spec, _describe_revenue(w)) for w in revenue_winners]
    return [Statement(topic, f"{subject}, {text}", subject) for topic, subject, text in entries]


def _describe_learner(learner: ad_winners.BestLearner) -> str:
    row = learner.row
    text = f"with {row.spec} on {row.input}: ratio {row.metrics['ratio']:.4f}"
    if learner.revenue_fraction is not None:
        text += f", {learner.revenue_fraction:.1%} of the revenue with known rates"
    return f"{text}.{_describe_ties(learner.tied)}"


def _describe_safest(safest: ad_winners.SafestPolicy) -> str:
    ad_class, worst, tied = safest
    guarantee = format_guarantee(worst.guarantee) if worst.guarantee else "none"
    text = f"for {ad_class}: worst ratio {worst.ratio:.3f} ({guarantee} proven)"
    return f"{text}{_describe_side_information(worst.row)}.{_describe_ties([r.spec for r in tied])}"


def _describe_revenue(winner: ad_winners.RevenueWinner) -> str:
    best, alternative, tied = winner
    text = f"on {best.row.input}: {_format_gain(best)}{_describe_side_information(best.row)}."
    if alternative:
        text += f" Without side information: {alternative.row.spec}, {_format_gain(alternative)}."
    return text + _describe_ties([row.spec for row in tied])


def _describe_side_information(row: Row) -> str:
    diagnostic = ad_winners.get_side_information(row)
    return f", but it {diagnostic.message}" if diagnostic else ""


def _describe_ties(names: list[str]) -> str:
    return f" Not significantly different: {join_names(names, _MAX_NAMES)}." if names else ""


def _format_gain(gain: ad_winners.RevenueGain) -> str:
    if gain.baseline is None:
        return f"ratio {gain.row.metrics['ratio']:.4f}"
    return f"{gain.fraction:+.{1 if abs(gain.fraction) >= 0.001 else 2}%} over {gain.baseline.spec}"
