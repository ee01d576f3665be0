"""The protocol as text, for the caption of a paper's table."""

from collections import Counter
from collections.abc import Mapping

from matchmark._util.text import format_count, join_names
from matchmark.reports.document import BEST_MARK, PAPER_TIE_MARK
from matchmark.reports.sections.ad_text import build_policy_notes, describe_rules, describe_trials
from matchmark.results.analysis.statistics import SIGNIFICANCE
from matchmark.results.result import Result
from matchmark.results.schema import Protocol, Row

_MAX_NAMES = 8


def build_rec_caption(result: Result, protocols: Mapping[str, Protocol], metrics: list[str]) -> str:
    """The keys of `protocols` are their labels in the table."""
    rows = [row for row in result.rows if row.track == "rec"]
    infos = [result.metrics[name] for name in metrics]
    on_lists = any(info.on_lists for info in infos)
    aspects = {"Split": _describe_split, "Test users": _describe_test_users}
    if on_lists or any(info.table == "0/1" for info in infos):
        aspects["Relevant"] = _describe_relevance
    if on_lists:
        aspects |= {"Ranking": _describe_ranking, "A user's training items": _describe_seen_items}
    sentences = [
        _describe_aspect(aspect, {label: describe(p) for label, p in protocols.items()})
        for aspect, describe in aspects.items()
    ]
    sentences += [f"Seed {result.seed}.", _describe_seeds(rows), _describe_tuning(result, rows)]
    if any(row.p_values for row in rows):
        seeds = ", with the variance over seeds" * any(row.samples for row in rows)
        sentences.append(
            f"The best is in bold; {BEST_MARK} beats every other model, and {PAPER_TIE_MARK} is "
            "not significantly different from the best (two-sided paired bootstrap over users"
            f"{seeds}; Holm's correction over all pairs in a column; {SIGNIFICANCE:.0%} level)."
        )
    elif len({row.key for row in rows}) > 1:
        sentences.append("The best is in bold; no difference was tested.")
    return " ".join(filter(None, sentences))


def build_ad_caption(result: Result, protocols: list[Protocol]) -> str:
    """The rules, the trials, and which optima are only bounds."""
    rows = [row for row in result.rows if row.track == "ads"]
    bounded = dict.fromkeys(row.input for row in rows if row.ads and not row.ads.optimum_exact)
    bound = f" (over an upper bound of it on {join_names(bounded)})" * bool(bounded)
    overlap = f"; {PAPER_TIE_MARK} has a 95% t interval that overlaps the best's (uncorrected)"
    sentences = [
        f"Revenue over the offline optimum{bound}; higher is better.",
        f"Rules: {describe_rules(result, protocols)}. Seed {result.seed}.{describe_trials(rows)}",
        f"The best is in bold{overlap * any(row.intervals for row in rows)}.",
    ]
    return " ".join([*sentences, *build_policy_notes(rows)])


def _describe_aspect(aspect: str, by_label: Mapping[str, str]) -> str:
    """One clause if the text is the same for all labels, and otherwise one for each group."""
    groups: dict[str, list[str]] = {}
    for label, text in by_label.items():
        groups.setdefault(text, []).append(label)
    most_common = max(groups, key=lambda text: len(groups[text]))
    if len(groups) == 1:
        return most_common and f"{aspect}: {most_common}."
    remainder = []
    if most_common and len(groups[most_common]) > 2:
        remainder.append(f"{most_common} elsewhere")
        del groups[most_common]
    clauses = [f"{text} on {join_names(labels)}" for text, labels in groups.items() if text]
    return f"{aspect}: {'; '.join(clauses + remainder)}."


def _describe_split(protocol: Protocol) -> str:
    folds = protocol.facts.folds or 1
    pooling = "pooled over" if protocol.settings.get("pooled folds") else "means of"
    split = "the given test file" if protocol.split == "given" else protocol.split
    split = split.replace(f" ({protocol.item_scope} items)", "")  # another aspect states it
    return split + f" ({pooling} {folds:.0f} folds)" * (folds > 1)


def _describe_test_users(protocol: Protocol) -> str:
    return "only those with a training event" * (protocol.settings.get("test-users") == "warm")


def _describe_relevance(protocol: Protocol) -> str:
    if kinds := protocol.settings.get("target"):
        return f"test events of kind {kinds}"
    threshold = protocol.facts.relevant
    return "every test item" if threshold is None else f"a test rating of {threshold:g} or more"


def _describe_ranking(protocol: Protocol) -> str:
    text = "full, over all training items"
    if "negatives" in protocol.settings:
        count = protocol.facts.negatives
        negatives = format_count(count, "negative") if count else "given negatives"
        text = f"sampled, each test item among {negatives}"
    text += ", and new items too" * bool(protocol.settings.get("new-items"))
    users = protocol.settings.get("rank-users")
    return text + f", for a sample of users ({users})" * bool(users)


def _describe_seen_items(protocol: Protocol) -> str:
    return "allowed in lists" if protocol.settings.get("seen") == "allow" else "excluded from lists"


def _describe_seeds(rows: list[Row]) -> str:
    seeds = [(row.spec, row.seeds) for row in rows if row.metrics]
    min_count = min((count for _, count in seeds), default=1)
    text = f"Each model is fitted with {format_count(min_count, 'seed')}"
    if extra := [(spec, count) for spec, count in seeds if count > min_count]:
        names = join_names(list(dict.fromkeys(spec for spec, _ in extra)), _MAX_NAMES)
        text += f", and {names} with up to {max(count for _, count in extra)}"
    return text + ("; values are means." if extra or min_count > 1 else ".")


def _describe_tuning(result: Result, rows: list[Row]) -> str:
    if not result.tuning:
        swept = " Every setting of the sweep is scored on test data." * any(r.swept for r in rows)
        return f"No tuning: parameters are the defaults, or as named.{swept}"
    trial_counts = Counter((t.input, t.split, t.fold, t.model) for t in result.tuning)
    tuned = dict.fromkeys(trial.model for trial in result.tuning)
    metrics = join_names(dict.fromkeys(trial.metric for trial in result.tuning))
    return (
        f"Tuned for {metrics} on validation data, and then tested once: "
        f"{join_names(tuned)} (up to {max(trial_counts.values())} settings each)."
    )
