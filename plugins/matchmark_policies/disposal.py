"""The policy for impression logs under free disposal."""

import math
from dataclasses import dataclass

import numpy as np

import matchmark as mm
from matchmark import chance

# The state has a row for the empty tree, one for each advertiser, and one for each retained value.
# An advertiser's values are a treap, best first, whose nodes hold their subtrees' weighted sums:
# a new value shifts the weight of every lower one, yet takes only log(capacity) steps.
EMPTY = 0
VALUE, HIGHER, LOWER, SUM, GROWTH, PREVIOUS = range(6)
ROOT, PRICE, SIZE = HIGHER, SUM, GROWTH
ROWS_USED = VALUE


@mm.kernel
def _update_sums(state: mm.Floats, node: int, base: float) -> None:
    """Recompute this node and those visited before it. GROWTH is base^(the subtree's size)."""
    while node != EMPTY:
        higher, lower = int(state[node, HIGHER]), int(state[node, LOWER])
        rest = state[node, VALUE] + base * state[lower, SUM]
        state[node, SUM] = state[higher, SUM] + state[higher, GROWTH] * rest
        state[node, GROWTH] = state[higher, GROWTH] * base * state[lower, GROWTH]
        node = int(state[node, PREVIOUS])


@mm.kernel
def _remove_min(state: mm.Floats, owner: int, base: float) -> int:
    """Return the index of the freed row."""
    parent, side, last, node = owner, ROOT, EMPTY, int(state[owner, ROOT])
    while state[node, LOWER] != EMPTY:
        state[node, PREVIOUS] = last
        parent, side, last, node = node, LOWER, node, int(state[node, LOWER])
    state[parent, side] = state[node, HIGHER]
    _update_sums(state, last, base)
    return node


@mm.kernel
def _insert_value(state: mm.Floats, owner: int, new: int, value: float, base: float) -> None:
    parent, side, last, node = owner, ROOT, EMPTY, int(state[owner, ROOT])
    priority = chance(0, new, 0)
    while node != EMPTY and chance(0, node, 0) > priority:
        state[node, PREVIOUS] = last
        parent, side, last = node, HIGHER if value > state[node, VALUE] else LOWER, node
        node = int(state[node, side])
    state[parent, side], state[new, VALUE], state[new, PREVIOUS] = new, value, last
    # Split the displaced subtree into the new node's two subtrees.
    last, high, high_side, low, low_side = new, new, HIGHER, new, LOWER
    while node != EMPTY:
        state[node, PREVIOUS], last = last, node
        if value > state[node, VALUE]:
            state[low, low_side], low, low_side = node, node, HIGHER
            node = int(state[node, HIGHER])
        else:
            state[high, high_side], high, high_side = node, node, LOWER
            node = int(state[node, LOWER])
    state[high, high_side] = state[low, low_side] = EMPTY
    _update_sums(state, last, base)


@dataclass
class ExpAverage(mm.CompiledPolicy):
    """Value minus a weighted mean of the advertiser's retained values.

    Feldman, Korula, Mirrokni, Muthukrishnan and Pál. At capacity c, the j-th best has the weight
    (1 + 1/c)^(j-1), and unused capacity has the value 0.
    """

    name = "exp-average"
    cacheable = True

    def unsuited(self, market: mm.Market) -> str | None:
        return None if market.unit_costs else "is for impression logs without costs"

    def start(self, market: mm.Market, rng: np.random.Generator) -> None:
        rows = 1 + market.n_advertisers
        self.state = np.zeros((rows + min(int(market.budgets.sum()), mm.MAX_BIDS), 6))
        self.state[EMPTY, [ROWS_USED, GROWTH]] = rows, 1

    @staticmethod
    @mm.kernel
    def score_offer(offer: mm.Offer, state: mm.Floats) -> float:
        margin = offer.bid - state[1 + offer.advertiser, PRICE]
        # The mean is at least the minimum; rounding error must not make an equal value a gain.
        return margin if margin > 0 and offer.bid > offer.displaces else -math.inf

    @staticmethod
    @mm.kernel
    def update(outcome: mm.Outcome, state: mm.Floats) -> None:
        owner, capacity = 1 + outcome.advertiser, outcome.budget
        base = 1 + 1 / capacity
        if state[owner, SIZE] < capacity:
            row = int(state[EMPTY, ROWS_USED])
            if row == len(state):
                raise MemoryError("exp-average cannot retain more than MAX_BIDS values")
            state[EMPTY, ROWS_USED] += 1
            state[owner, SIZE] += 1
        else:
            row = _remove_min(state, owner, base)
        _insert_value(state, owner, row, outcome.value, base)
        weights = capacity * (base**capacity - 1)
        state[owner, PRICE] = state[int(state[owner, ROOT]), SUM] / weights
