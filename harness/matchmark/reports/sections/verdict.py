"""The verdict: the winners, and the warnings that could change them."""

from matchmark._util.text import format_duration, join_names
from matchmark.reports.document import ReportTable, Statement
from matchmark.reports.messages import format_message
from matchmark.reports.sections.ad_verdict import build_ad_verdict
from matchmark.reports.sections.common import WARNING, format_metric, format_split_label
from matchmark.results.analysis import winners
from matchmark.results.analysis.verdict_warnings import select_warnings
from matchmark.results.analysis.winners import Gain, MetricRanking
from matchmark.results.result import Result
from matchmark.results.schema import Protocol, Row

_MAX_NAMES = 4
_TOPICS = {"ratings": "Ratings", "lists": "Lists", "all": "All items", "new": "New items"}


def build_verdict(result: Result) -> list[Statement]:
    """The protocol that `auto` selected, the winner of each task, and the most severe warnings."""
    protocols = winners.get_final_protocols(result)
    has_several = len({protocol.input for protocol in protocols}) > 1
    selections = ((p.input, _describe_selection(p)) for p in protocols)
    texts = dict.fromkeys(f"{name}: " * has_several + text for name, text in selections if text)
    statements = [Statement("Protocol", text) for text in texts]
    all_rankings = winners.rank_headline_metrics(result, protocols)
    for task, topic in _TOPICS.items():
        if rankings := [ranking for ranking in all_rankings if ranking.task == task]:
            subject, text = _describe_task(result, rankings)
            statements.append(Statement(topic, subject + text, subject))
    statements += build_ad_verdict(result)
    for diagnostic, protocol in select_warnings(result):
        label = protocol and format_split_label(result, protocol.input, protocol.split)
        message = diagnostic.message or format_message(diagnostic)
        statements.append(Statement(WARNING, f"{label}: {message}" if label else message))
    return statements


def build_winners_table(result: Result) -> ReportTable | None:
    """The best row under each protocol, if there are several."""
    rankings = winners.rank_headline_metrics(result, result.get_protocols("rec"))
    # The verdict has a statement for each of a pair of leaderboards.
    if len({r.protocol.protocol_key for r in rankings if r.protocol.item_scope != "new"}) < 2:
        return None
    inputs, splits = [r.protocol.input for r in rankings], [r.protocol.split for r in rankings]
    gains = [ranking.compute_gain() if ranking.is_decidable else None for ranking in rankings]
    ties = [join_names([row.spec for row in ranking.tied], 3) or "-" for ranking in rankings]
    columns = {
        "data": inputs * (len(set(inputs)) > 1),
        "split": splits * (len(set(splits)) > 1),
        "metric": [ranking.metric for ranking in rankings],
        "best": [ranking.best.spec if ranking.is_decidable else "-" for ranking in rankings],
        "value": [format_metric(ranking.value) for ranking in rankings],
        "gain": [f"{gain.fraction:z.1%}" if gain else "-" for gain in gains] * any(gains),
        "not significantly different": ties,
    }
    columns = {header: cells for header, cells in columns.items() if cells}
    text_columns = tuple(n for n, header in enumerate(columns) if header not in ("value", "gain"))
    baselines = dict.fromkeys(_get_baseline_name(gain) for gain in gains if gain)
    subtitle = f"Gain is over {join_names(baselines)}." if baselines else ""
    return ReportTable.from_columns("Winners", columns, subtitle, text_columns=text_columns)


def _describe_selection(protocol: Protocol) -> str:
    sentences = [f"{protocol.split_spec}, as {protocol.reason}."] if protocol.reason else []
    if protocol.item_scope:
        repeats = f"{protocol.facts.seen_pairs:.0%} of test pairs are repeats"
        sentences.append(f"{repeats}, so new items have a leaderboard of their own.")
    return " ".join(sentences)


def _describe_task(result: Result, rankings: list[MetricRanking]) -> tuple[str, str]:
    """The subject and the rest of the statement."""
    decidable = [ranking for ranking in rankings if ranking.is_decidable]
    if len(decidable) > 1:
        return _describe_overall_winner(decidable)
    if decidable:
        (subject, text), protocol = _describe_winner(result, decidable[0]), decidable[0].protocol
        label = format_split_label(result, protocol.input, protocol.split)
        return subject, text + f" Only {label} has a winner." * (len(rankings) > 1)
    if rankings[0].rows:
        return "", f"No winner: every model has {rankings[0].metric} 0."
    return "", "No winner: no model made most of its own lists."


def _get_baseline_name(gain: Gain) -> str:
    return gain.baseline.spec if gain.baseline else "the global mean"


def _describe_winner(result: Result, ranking: MetricRanking) -> tuple[str, str]:
    """The subject and the rest of the statement for a single protocol."""
    best, verb = ranking.best, "is best, with" if ranking.has_winner else "has"
    text = _describe_tuned_values(result, best)
    text += f" {verb} {ranking.metric} {format_metric(ranking.value)}"
    if gain := ranking.compute_gain():
        size, direction = abs(gain.fraction), "better" if gain.fraction >= 0 else "worse"
        text += f": {size:,.{1 if size < 0.1 else 0}%} {direction} than {_get_baseline_name(gain)}"
    elif best is ranking.baseline and ranking.has_winner:
        text += ": it is a simple baseline"
    if not ranking.tied:
        return best.spec, f"{text}." + " It beats every other model." * ranking.beats_all
    tied = join_names([row.spec for row in ranking.tied], _MAX_NAMES)
    text += f". Not significantly different: {tied}."
    if not (fastest := ranking.find_faster_tie()):
        return best.spec, f"{text} None of those is faster."
    times = " against ".join(format_duration(ranking.get_seconds(row)) for row in (fastest, best))
    return best.spec, f"{text} The fastest is {fastest.spec}: {times}."


def _describe_overall_winner(rankings: list[MetricRanking]) -> tuple[str, str]:
    spec, win_count, tie_count, always_top, fastest = winners.find_overall_winner(rankings)
    noun = "data sets" if len({r.protocol.input for r in rankings}) == len(rankings) else "splits"
    metrics = join_names(dict.fromkeys(ranking.metric for ranking in rankings))
    total, is_tied = f"of {len(rankings)} {noun}", "is not significantly different from the best"
    if win_count:
        text = f" has the best {metrics} on {win_count} {total}"
        text += f", and {is_tied} on {tie_count} more." if tie_count else "."
    else:
        text = f" {is_tied} {metrics} on {tie_count} {total}."
    if any(r.baseline and r.baseline.spec == spec for r in rankings):
        text += " It is a simple baseline."
    if not always_top:
        text += " No model is best or tied on all, so the choice depends on your use case."
    elif others := join_names([other for other in always_top if other != spec], _MAX_NAMES):
        text += f" Also best or tied on all: {others}. The fastest is {fastest}."
    return spec, text


def _describe_tuned_values(result: Result, row: Row) -> str:
    """The values that tuning selected, which the spec omits. The spec of a sweep's row has them."""
    values = [f"{key}={value}" for key, value in row.swept.items()] if result.tuning else []
    return f", at {', '.join(values)}," if values else ""
