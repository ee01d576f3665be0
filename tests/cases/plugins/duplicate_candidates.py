"""A model that merges two retrieval sources, so `listed` returns each candidate twice."""

import numpy as np

import matchmark as mm


class TwoSources(mm.Recommender):
    name = "two-sources"
    rank_only = True

    def fit(self, train, rng):
        self.counts = train.item_counts.astype(float)
        self.candidates = np.argsort(-self.counts)[:30]

    def predict(self, pairs):
        return self.counts[pairs.items]

    def listed(self, users):
        return np.tile(self.candidates, (len(users), 2))


@mm.hookimpl
def matchmark_recommenders():
    return [TwoSources]
