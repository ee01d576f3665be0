"""The bundled MovieLens ratings. NOTICE, beside this file, has the conditions of their use."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import matchmark as mm

DATA_DIRECTORY = Path(__file__).parent


@dataclass
class MlSmall(mm.DataSource):
    """MovieLens: 100,004 ratings, with times and genres."""

    name = "ml-small"

    def status(self) -> str:
        return "bundled"

    def load(self) -> mm.Dataset:
        names = json.loads((DATA_DIRECTORY / "names.json").read_text(encoding="utf-8"))
        n_items = len(names["items"])
        with np.load(DATA_DIRECTORY / "arrays.npz") as arrays:
            movies, genres = np.nonzero(arrays["genres"])
            features = mm.Features(
                flags=mm.Rows.from_sorted(movies, genres, np.ones(len(genres)), n_items),
                flag_names=tuple(f"genres={genre}" for genre in names["genres"]),
                flag_columns=("genres",),
                numbers=mm.read_only(arrays["years"][:, None], np.float64),
                number_names=("year",),
                texts=(),
            )
            events = arrays["users"], arrays["items"], arrays["half_stars"] / 2
            n_users, times = len(names["users"]), arrays["times"]
        ratings = mm.Events(*events, n_users, n_items, times, item_features=features)
        return mm.Dataset(self.name, ratings, names["users"], names["items"], names["titles"])
