"""Kernels for user profiles and their cosine similarities to items."""

from typing import NamedTuple

import numpy as np

import matchmark as mm

_EPSILON = 1e-9
_Queries = tuple[mm.Array, mm.Array, mm.Array]  # users, and the bounds of each one's items


class History(NamedTuple):
    """The inputs of the user profiles, which are built on demand and never stored."""

    ratings: mm.Rows  # by user
    centres: mm.Floats  # subtracted from each user's ratings
    items: mm.Rows  # the feature vector of each item
    item_norms: mm.Floats
    n_features: int
    averaged: bool  # if false, a feature's weight is summed over rated items and not averaged


class Profile(NamedTuple):
    """One user's weight for each feature, and the feature sums over the user's rated items."""

    features: mm.Integers  # a prefix holds the features of the user's items
    weights: mm.Floats
    abs_sums: mm.Floats
    signed_sums: mm.Floats


@mm.kernel
def create_profile(size: int) -> Profile:
    return Profile(np.empty(size, np.int64), np.zeros(size), np.zeros(size), np.zeros(size))


@mm.kernel
def build_profile(history: History, user: int, profile: Profile) -> tuple[mm.Integers, float]:
    """Fill a cleared `profile`. Return its features and its norm, 0 if within rounding error."""
    (starts, rated, ratings), items = history.ratings, history.items
    features, weights, abs_sums, signed_sums = profile
    count, max_rating = 0, 0.0
    for entry in range(starts[user], starts[user + 1]):
        item, deviation = rated[entry], ratings[entry] - history.centres[user]
        max_rating = max(max_rating, abs(ratings[entry]))
        for index in range(items.starts[item], items.starts[item + 1]):
            feature, value = items.columns[index], items.values[index]
            if not abs_sums[feature]:
                features[count] = feature
                count += 1
            weights[feature] += value * deviation
            abs_sums[feature] += abs(value)
            signed_sums[feature] += value
    squares = 0.0
    for feature in features[:count]:
        weights[feature] /= abs_sums[feature] if history.averaged else 1.0
        squares += weights[feature] ** 2
    norm = np.sqrt(squares)
    return features[:count], norm if norm > 1e-12 * max_rating else 0.0


@mm.kernel
def _clear_profile(profile: Profile, features: mm.Integers) -> None:
    for feature in features:
        profile.weights[feature] = profile.abs_sums[feature] = profile.signed_sums[feature] = 0.0


@mm.kernel
def compute_cosines(
    history: History, queries: _Queries, requested: mm.Indexes, fill: float, out: mm.Floats
) -> None:
    (starts, columns, values), (users, firsts, ends) = history.items, queries
    profile, cursor = create_profile(history.n_features), 0
    for index, user in enumerate(users):
        features, norm = build_profile(history, user, profile)
        for item in requested[firsts[index] : ends[index]]:
            dot, norms = 0.0, norm * history.item_norms[item]
            for entry in range(np.uint64(starts[item]), np.uint64(starts[item + 1])):
                dot += profile.weights[np.uint32(columns[entry])] * values[entry]
            out[cursor] = dot / norms if norms else fill
            cursor += 1
        _clear_profile(profile, features)


@mm.kernel
def sum_leave_one_out(
    history: History, means: mm.Floats, centred: bool, users: slice
) -> tuple[float, float]:
    """Return the sums of cosine x deviation and of cosine^2, each rating left out in turn.

    Omitting a rating moves the mean by `shift`, and each weight by -shift x signed_sum / abs_sum.
    Three sums over the profile then give its new norm; only the item's features are recomputed.
    """
    (starts, rated, ratings), items = history.ratings, history.items
    profile = create_profile(history.n_features)
    _, weights, abs_sums, signed_sums = profile
    products = squares = 0.0
    for user in range(users.start, users.stop):
        features, norm = build_profile(history, user, profile)
        count, weight_sign, sign_sign = starts[user + 1] - starts[user], 0.0, 0.0
        for feature in features:
            sign = signed_sums[feature] / abs_sums[feature]
            weight_sign, sign_sign = weight_sign + weights[feature] * sign, sign_sign + sign * sign
        for entry in range(starts[user], starts[user + 1] if count > 1 else 0):
            item, deviation = rated[entry], (ratings[entry] - means[user]) * count / (count - 1)
            shift = -deviation / count if centred else 0.0
            residual = ratings[entry] - history.centres[user] - shift
            dot, size = 0.0, norm**2 + shift**2 * sign_sign
            norm_squared = size - 2 * shift * weight_sign
            for index in range(items.starts[item], items.starts[item + 1]):
                feature, value = items.columns[index], items.values[index]
                abs_sum = abs_sums[feature]
                before = weights[feature] - shift * signed_sums[feature] / abs_sum
                remaining = abs_sum - abs(value)
                numerator = before * abs_sum - value * residual
                after = numerator / remaining if remaining > _EPSILON * abs_sum else 0.0
                dot, norm_squared = dot + after * value, norm_squared + after**2 - before**2
            if dot and norm_squared > _EPSILON * (size + residual**2 + _EPSILON * means[user] ** 2):
                cosine = dot / (np.sqrt(norm_squared) * history.item_norms[item])
                products, squares = products + cosine * deviation, squares + cosine**2
        _clear_profile(profile, features)
    return products, squares
