"""`worst-case`: run the search, and save the worst input."""

import re
import string
from itertools import count
from pathlib import Path
from typing import NamedTuple

from matchmark._util.files import expand_home, save_file, validate_output_path
from matchmark.ads.data.config import AdversaryConfig
from matchmark.ads.data.rules import AuctionRules
from matchmark.ads.experiment.search import Case, SearchSpace, search_worst_case
from matchmark.errors import InputError
from matchmark.execution.session import Session
from matchmark.execution.tasks.task import NO_DATA, Task
from matchmark.results.result import Result

_RESTARTS = 4
REPLAY_TRIALS = 1000
_DEFAULT_SIZES = {"matching": (4, 1), "equal": (3, 2), "general": (2, 20)}
"""The default advertiser count and budget of each kind."""
_GENERAL_LENGTH, _MAX_LENGTH = 4, 40
_FILE_NAMES = ("bids.csv", "queries.txt")


class WorstCase(NamedTuple):
    """The policy's `result` on the worst input, and that input's `bids` and `queries` files."""

    result: Result
    bids: Path
    queries: Path


def find_worst_case(config: AdversaryConfig, session: Session) -> list[Path]:
    space, policy = _build_space(config), session.registry.configure("policy", config.policy)
    default_name = "worst-case-" + re.sub(r"[^\w.-]+", "-", policy.key)[:60]
    directory = expand_home(config.save or default_name)
    for name in _FILE_NAMES:
        validate_output_path(directory / name)
        session.registry.protect_inputs([directory / name])  # the replay reads it
    seeds = ([restart, config.seed] for restart in range(_RESTARTS))
    arguments = policy.component, space, config.steps
    tasks = [Task(policy.spec, NO_DATA, search_worst_case, *arguments, seed) for seed in seeds]
    outcomes = session.execute(tasks, "Searching")
    candidates = [worst for outcome in outcomes if (worst := outcome.get_value(policy.spec))]
    if not candidates:
        raise InputError(
            "the search found no valid input: try more --steps, or with --spend-all fewer "
            "advertisers, a smaller budget or a greater --length"
        )
    _, case = min(candidates, key=lambda candidate: (candidate[0], len(candidate[1].queries)))
    files = _save_case(case, directory)
    session.registry.protect_inputs(files)
    return files


def _build_space(config: AdversaryConfig) -> SearchSpace:
    if config.kind == "matching" and (config.budget or 1) != 1:
        raise InputError(f"--kind matching needs --budget 1, not {config.budget}: use --kind equal")
    advertisers, budget = _DEFAULT_SIZES[config.kind]
    advertisers, budget = config.advertisers or advertisers, config.budget or budget
    length = _GENERAL_LENGTH if config.kind == "general" else min(advertisers * budget, _MAX_LENGTH)
    rules = AuctionRules(config.slots, config.budget_rule)
    sizes = advertisers, budget, config.length or length
    return SearchSpace(config.kind, *sizes, rules, config.spend_all)


def _save_case(case: Case, directory: Path) -> list[Path]:
    """Write bids.csv and queries.txt, to a numbered sibling if `directory` has different ones."""
    keywords = {query: f"q{index + 1}" for index, query in enumerate(dict.fromkeys(case.queries))}
    table = "advertiser,keyword,bid,budget\n"
    for bidder, budget in enumerate(case.budgets):  # in order: ties go to the lowest index
        bids = [(keyword, query[bidder]) for query, keyword in keywords.items() if query[bidder]]
        for keyword, bid in bids or [("q1", 0)]:
            table += f"{string.ascii_uppercase[bidder]},{keyword},{bid},{budget}\n"
    stream = "".join(f"{keywords[query]}\n" for query in case.queries)
    contents = dict(zip(_FILE_NAMES, (table.encode(), stream.encode()), strict=True))

    def has_no_conflict(target: Path) -> bool:
        existing = (name for name in contents if (target / name).exists())
        return all((target / name).read_bytes() == contents[name] for name in existing)

    siblings = (Path(f"{directory.resolve()}-{number}") for number in count(2))
    target = directory if has_no_conflict(directory) else next(filter(has_no_conflict, siblings))
    for name, content in contents.items():
        save_file(target / name, content)
    return [target / name for name in contents]
