"""Generated ratings of any size, from a model with known parameters.

    rating = round(mean + b_user + b_item + p_user . q_item + drift + noise), from 1 to 5

Users' activity and items' popularity are log-normal, as they nearly are in real data. A user is
likelier to rate items with a high p . q, and an item's genres follow its factors.
"""

import dataclasses
from dataclasses import dataclass
from itertools import pairwise
from typing import Annotated

import numpy as np
from annotated_types import Ge, Interval

import matchmark as mm
lazy from matchmark_datasets.synthetic_draws import renumber_items, sample_items

MEAN, USER_BIAS, ITEM_BIAS, AFFINITY, NOISE = 3.6, 0.4, 0.45, 0.55, 0.7
FIRST_TIME, PERIOD = 946_684_800, 6 * 365 * 86_400  # six years from 2000
GENRE_COUNT = 18
CHUNK_SIZE = 1 << 18
ENTRIES_PER_ITEM = 16

Size = Annotated[int, Interval(ge=1, le=1_000_000_000)]
LogDeviation = Annotated[float, Interval(ge=0, le=10)]


@dataclass
class Synthetic(mm.DataSource):
    """Generated ratings with long tails and planted factors."""

    name = "synthetic"
    users: Size = 5_000
    items: Size = 2_000
    ratings: Size = 250_000
    factors: Annotated[int, Interval(ge=1, le=256)] = 8
    drift: mm.NonNegative = 0.0
    """The standard deviation, in stars, of a bias's change from first time to last."""
    activity: LogDeviation = 1.1
    """The standard deviation of log(ratings per user). With 0, all users rate equally often."""
    popularity: LogDeviation = 1.8
    """The same for items."""
    seed: Annotated[int, Ge(0)] = 0

    def __post_init__(self) -> None:
        minimum, maximum = max(self.users, self.items), self.users * self.items
        if not minimum <= self.ratings <= maximum:
            raise mm.SpecError(
                f"synthetic: ratings={self.ratings:,}, but {self.users:,} users and "
                f"{self.items:,} items need from {minimum:,} to {maximum:,} ratings"
            )

    def load(self) -> mm.Dataset:
        rng = np.random.default_rng(self.seed)
        activity = rng.lognormal(0, self.activity, self.users)
        counts = _apportion_counts(activity, self.ratings, self.items)
        starts = np.concatenate(([0], np.cumsum(counts)))
        offsets = np.searchsorted(starts, np.arange(0, self.ratings, CHUNK_SIZE))
        bounds = np.unique([*offsets, self.users])
        chunks = list(zip(pairwise(bounds), rng.spawn(len(bounds) - 1), strict=True))

        # Earlier factors weigh more, and p . q has a variance of 1.
        weights = 1 / np.sqrt(np.arange(1, self.factors + 1))
        user_factors = rng.standard_normal((self.users, self.factors), np.float32)
        item_factors = rng.standard_normal((self.items, self.factors))
        item_factors = (item_factors * weights / np.linalg.norm(weights)).astype(np.float32)
        log_popularity = rng.standard_normal(self.items)
        sampling_table = _build_sampling_table(np.exp(self.popularity * log_popularity))

        # Assign every item to one user first, in equal strata, so that each has a rating.
        items = np.full(self.ratings, -1, np.int32)
        strata = np.arange(self.items + 1) * self.ratings // self.items
        items[rng.integers(strata[:-1], strata[1:])] = rng.permutation(self.items)
        arrays = starts, sampling_table, user_factors, item_factors, items
        mm.parallel(lambda chunk: sample_items(*chunk[0], arrays, chunk[1]), chunks)
        order = renumber_items(items, self.items)
        item_factors, log_popularity = item_factors[order], log_popularity[order]

        user_bias = rng.normal(0, USER_BIAS, self.users)
        # Item bias correlates with popularity; centre it so that the mean rating is unchanged.
        item_bias = ITEM_BIAS * (0.4 * log_popularity + 0.9 * rng.standard_normal(self.items))
        item_bias -= item_bias[items[:: 1 + self.ratings // CHUNK_SIZE]].mean()
        user_drift = rng.standard_normal(self.users) * self.drift
        item_drift = rng.standard_normal(self.items) * self.drift
        join_time = rng.random(self.users) * 0.9
        lifetime = (1 - join_time) * rng.uniform(0.05, 1, self.users)

        users = np.repeat(np.arange(self.users, dtype=np.int32), counts)
        values, times = np.empty(self.ratings), np.empty(self.ratings, np.int64)

        def draw_ratings(chunk: tuple[tuple[int, int], np.random.Generator]) -> None:
            (first, last), rng = chunk
            rows = slice(starts[first], starts[last])
            user = users[rows].astype(np.int64)
            item = items[rows] = np.sort(user << 32 | items[rows]) & 0xFFFFFFFF
            age = rng.random(len(user))
            time = join_time[user] + lifetime[user] * age
            affinity = np.einsum("ij,ij->i", user_factors.take(user, 0), item_factors.take(item, 0))
            rating = (
                MEAN + user_bias[user] + item_bias[item] + AFFINITY * affinity
                + user_drift[user] * (age - 0.5) + item_drift[item] * (time - 0.5)
                + NOISE * rng.standard_normal(len(user))
            )  # fmt: skip
            values[rows] = np.rint(rating).clip(1, 5)
            times[rows] = FIRST_TIME + time * PERIOD

        mm.parallel(draw_ratings, chunks)
        columns = users, items, values, self.users, self.items, times
        ratings = mm.Events(*columns, item_features=_draw_genres(item_factors, rng))
        user_ids, item_ids = (list(map(str, range(1, n + 1))) for n in (self.users, self.items))
        return mm.Dataset(self._format_spec(), ratings, user_ids, item_ids)

    def status(self) -> str:
        return "generated"

    def _format_spec(self) -> str:
        values = ((field, getattr(self, field.name)) for field in dataclasses.fields(self))
        changed = [f"{field.name}={value}" for field, value in values if value != field.default]
        return f"{self.name}:{','.join(changed)}".rstrip(":")


def _apportion_counts(weights: mm.Floats, total: int, max_count: int) -> mm.Integers:
    """Return integers in 1..`max_count` that sum to `total`, proportional to `weights`."""
    low, high = -200.0, 200.0  # the log of the scale
    for _ in range(60):
        middle = (low + high) / 2
        too_many = np.clip(weights * np.exp(middle), 1, max_count).sum() > total
        low, high = (low, middle) if too_many else (middle, high)
    quotas = np.clip(weights * np.exp(low), 1, max_count)
    counts = quotas.astype(np.int64)
    remainders = np.where(counts < max_count, quotas - counts, -1)
    counts[np.argsort(-remainders, kind="stable")[: total - counts.sum()]] += 1
    return counts


def _build_sampling_table(weights: mm.Floats) -> mm.Indexes:
    """Return an array that repeats each item about in proportion to its weight."""
    counts = np.ceil(weights / weights.mean() * ENTRIES_PER_ITEM).astype(np.int64)
    return np.repeat(np.arange(len(weights), dtype=np.int32), counts)


def _draw_genres(item_factors: mm.Array, rng: np.random.Generator) -> mm.Features:
    """A genre is a direction in factor space. An item has the nearest, and any nearly as near."""
    directions = rng.standard_normal((GENRE_COUNT, item_factors.shape[1]))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    noise = rng.normal(0, 0.1, (len(item_factors), GENRE_COUNT))
    scores = np.einsum("if,gf->ig", item_factors, directions) + noise
    items, genres = np.nonzero(scores >= scores.max(axis=1, keepdims=True) - 0.12)
    return mm.Features(
        flags=mm.Rows.from_sorted(items, genres, np.ones(len(genres)), len(item_factors)),
        flag_names=tuple(f"genres=genre {genre + 1}" for genre in range(GENRE_COUNT)),
        flag_columns=("genres",),
        numbers=mm.read_only(np.empty((len(item_factors), 0)), np.float64),
        number_names=(),
        texts=(),
    )
