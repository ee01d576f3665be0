"""Transferring each input to each Dask worker once.

Dask's memory manager drops the replicas of broadcast data, and refetches them for the next task.
Each worker's copy is therefore the result of a separate task, which has no replica.
"""

import pickle
import uuid
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any

import cloudpickle
lazy from distributed import get_worker

from matchmark.errors import MatchmarkError
from matchmark.plugin.hookspecs import PROJECT

_MAX_ATTEMPTS = 5
_LIVE_STATUSES = ("pending", "finished")


@dataclass
class _Input:
    name: str = field(default_factory=lambda: uuid.uuid4().hex)
    original: Any = None
    copies: dict[str, Any] = field(default_factory=dict)  # futures, by worker address
    failure_count: int = 0


class InputReplicator:
    """The client side. Dask frees all inputs when the client closes or dies."""

    def __init__(self, client: Any) -> None:
        self._client = client
        self._inputs: dict[Hashable, _Input] = {}

    def get_name(self, key: Hashable) -> str:
        return self._inputs[key].name

    def replicate_inputs(self, factories: Mapping[Hashable, Callable[[], Any]]) -> None:
        """Send each input to every worker that lacks it. Call it again for workers that join."""
        workers = list(self._client.nthreads())
        for key, factory in factories.items():
            self._copy_input(self._inputs.setdefault(key, _Input()), factory, workers)

    def _copy_input(self, entry: _Input, factory: Callable[[], Any], workers: list[str]) -> None:
        copies = {worker: entry.copies.get(worker) for worker in workers}
        for worker, copy in copies.items():
            if copy is not None and copy.status in _LIVE_STATUSES:
                continue
            entry.failure_count += copy is not None and copy.status == "error"
            if entry.failure_count >= _MAX_ATTEMPTS:
                raise MatchmarkError(f"the Dask worker {worker} failed to store the input data")
            if entry.original is None or entry.original.status != "finished":
                pickled = cloudpickle.dumps(factory(), protocol=pickle.HIGHEST_PROTOCOL)
                entry.original = self._client.scatter(pickled, hash=False)
            key = f"{PROJECT}-input-{uuid.uuid4().hex}"
            copies[worker] = self._client.submit(
                _store_input, entry.name, entry.original, key=key, workers=[worker], priority=1
            )
        entry.copies = copies


def _store_input(name: str, data: bytes) -> bytes:
    worker = get_worker()
    keys = vars(worker).setdefault("matchmark_inputs", {})
    for stored_name, key in keys.copy().items():
        if key not in worker.state.tasks:
            keys.pop(stored_name, None)
    keys[name] = worker.get_current_task()
    return data


def get_local_copy(worker: Any, name: str) -> bytes:
    """The worker side: return the pickle of input `name`. Raise `KeyError` until it arrives."""
    return worker.data[vars(worker).get("matchmark_inputs", {})[name]]
