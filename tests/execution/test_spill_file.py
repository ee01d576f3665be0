"""Values spilled to disk read back unchanged."""

import tracemalloc

import numpy as np

import matchmark as mm
from matchmark.execution import spill_file


def test_values_beyond_memory_limit_are_spilled(monkeypatch):
    monkeypatch.setattr(spill_file, "_MAX_MEMORY_BYTES", 2**16)
    store = spill_file.SpillFile()
    tracemalloc.start()
    mappings = [store.put({"a": np.full(2**12, n), "b": n}) for n in range(200)]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200 * 2**12 * 8 / 10
    assert [(values["b"], values["a"].mean()) for values in mappings] == [
        (n, n) for n in range(200)
    ]
    store.close()


def test_spilling_does_not_change_confidence_intervals(monkeypatch, ratings_file):
    def compute_intervals():
        result = mm.run_rec(data=ratings_file, model=["item-mean", "baseline"], metric="rmse")
        return [(row.intervals["rmse"], row.p_values["rmse"]) for row in result.rows]

    in_memory = compute_intervals()
    monkeypatch.setattr(spill_file, "_MAX_MEMORY_BYTES", 1)
    assert compute_intervals() == in_memory
