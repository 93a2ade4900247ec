"""Which worker holds which shard, and running a task on all of them although workers die."""

from __future__ import annotations

import asyncio
import concurrent.futures
import functools
import pickle
import threading
import time
import uuid
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

import dask
from distributed import Client, Future, KilledWorker

from wengert.distributed.pickling import Failure, dumps
from wengert.distributed.worker import Resident
from wengert.operators.engines.spaces import leaves_of

_MOST_ATTEMPTS = 6
_MOST_RESIDENTS = 4  # States of the function that each worker keeps programs for.
_PATIENCE = 60  # Seconds to wait for a worker, when there is none.
_POLL = 0.5  # Seconds between looks at whether the workers of a running call are still there.

Task = Callable[..., list[Any]]


class _WorkerLeft(Exception):
    pass


_LOSSES = (_WorkerLeft, KilledWorker, concurrent.futures.CancelledError, OSError)


@dataclass
class _Shard:
    future: Future | None = None
    pickled: bytes | None = None  # What was scattered, which Dask cannot compute again.


class Placement:
    """It owns every future of one sum, so the workers' memory is freed with it."""

    def __init__(self, shards: Sequence[Any], client: Client) -> None:
        self._client = client
        self._shards = [self._taken(shard, k) for k, shard in enumerate(shards)]
        self._lock = threading.Lock()
        self._groups: list[tuple[str, list[int]]] | None = None  # One for each thread that works.
        self._residents: dict[bytes, dict[str, Future]] = {}
        self._recovering(self._settle)

    def _taken(self, shard: Any, index: int) -> _Shard:
        if isinstance(shard, Future):
            return _Shard(shard)
        if any(isinstance(x, Future) or dask.is_dask_collection(x) for x in leaves_of(shard)):
            return _Shard(self._client.compute(dask.delayed(_itself)(shard)))
        return _Shard(pickled=dumps(shard, f"shard {index}"))

    def run(self, function: bytes, task: Task) -> list[Any]:
        """The result for each shard, in order. It raises the error of the first that failed."""
        found: dict[int, Any] = self._recovering(functools.partial(self._attempt, function, task))
        for index in sorted(found):
            if isinstance(found[index], Failure):
                raise found[index].error()
        return [found[index] for index in range(len(self._shards))]

    def _recovering(self, attempt: Callable[[], Any]) -> Any:
        for _ in range(_MOST_ATTEMPTS):
            if self._client.status == "closed":
                raise RuntimeError("the client of this sum_over has been closed")
            try:
                return attempt()
            except _LOSSES as error:
                cause = error
                with self._lock:
                    self._groups = None
        raise RuntimeError(
            f"the workers were lost {_MOST_ATTEMPTS} times in one call of a sum_over: "
            "the function may crash them, or take too much memory"
        ) from cause

    def _attempt(self, function: bytes, task: Task) -> dict[int, Any]:
        with self._lock:
            groups = self._groups or self._settle()
            futures = [
                self._submit(
                    worker,
                    task,
                    self._resident(function, worker),
                    indices,
                    *(self._shards[k].future for k in indices),
                )
                for worker, indices in groups
            ]
        try:
            results = self._gathered(futures, {worker for worker, _ in groups})
        finally:
            for future in futures:
                future.release()
        return {k: y for (_, indices), ys in zip(groups, results) for k, y in zip(indices, ys)}

    def _submit(self, worker: str, function: Callable[..., Any], *args: Any) -> Future:
        """With no leave to run elsewhere, or an idle worker would steal the task and its shards."""
        key = f"sum_over-{uuid.uuid4().hex}"
        return self._client.submit(function, *args, key=key, workers=[worker])

    def _resident(self, function: bytes, worker: str) -> Future:
        residents = self._residents[function] = self._residents.pop(function, {})
        if len(self._residents) > _MOST_RESIDENTS:
            del self._residents[next(iter(self._residents))]
        if worker not in residents or residents[worker].cancelled():
            residents[worker] = self._submit(worker, Resident, function)
        return residents[worker]

    def _gathered(self, futures: list[Future], workers: set[str]) -> Any:
        """Dask would wait for ever for a task that is tied to a worker that has gone."""

        async def gather() -> Any:
            return await self._client.gather(futures)

        pending = asyncio.run_coroutine_threadsafe(gather(), self._client.loop.asyncio_loop)
        try:
            while not concurrent.futures.wait([pending], _POLL).done:
                if pending.cancelled() or not workers <= self._client.nthreads().keys():
                    raise _WorkerLeft
            return pending.result()
        finally:
            pending.cancel()

    def _settle(self) -> list[tuple[str, list[int]]]:
        """Find the shards, and send again those that no worker has."""
        holders = self._holders()
        threads = self._threads()
        owners: dict[int, str] = {}
        load: Counter[str] = Counter()
        for k in sorted(range(len(holders)), key=lambda k: not holders[k]):
            shard, here = self._shards[k], sorted(threads.keys() & holders[k])
            if not here and shard.pickled is None:
                raise _WorkerLeft
            owners[k] = min(here or sorted(threads), key=lambda w: (load[w] + 1) / threads[w])
            load[owners[k]] += 1
            if not here and shard.pickled is not None:
                data = [pickle.loads(shard.pickled)]
                (shard.future,) = self._client.scatter(data, [owners[k]], hash=False, timeout=2)
        for residents in self._residents.values():
            for worker in residents.keys() - load.keys():
                del residents[worker]
        self._groups = []
        for worker, count in load.items():
            own = sorted(k for k in owners if owners[k] == worker)
            lanes = min(count, threads[worker])
            self._groups += [(worker, own[lane::lanes]) for lane in range(lanes)]
        return self._groups

    def _threads(self) -> dict[str, int]:
        deadline = time.monotonic() + _PATIENCE
        while not (threads := self._client.nthreads()):
            if time.monotonic() > deadline:
                raise RuntimeError(f"the cluster has had no worker for {_PATIENCE} seconds")
            time.sleep(0.05)
        return dict(threads)

    def _holders(self) -> list[Collection[str]]:
        """The workers that have each shard, once Dask has computed those that it can."""
        while True:
            theirs = {k: x.future for k, x in enumerate(self._shards) if x.pickled is None}
            for index, future in theirs.items():
                _wait_for(future, index)
            futures = [x.future for x in self._shards]
            known = self._client.who_has([x for x in futures if x and not x.cancelled()])
            found = [known.get(x.key, ()) if x else () for x in futures]
            if all(found[k] for k in theirs):
                return found
            time.sleep(0.05)  # The scheduler knows of a loss before the client does.


def _itself(shard: Any) -> Any:
    return shard


def _wait_for(future: Any, index: int) -> None:
    if not future.cancelled():
        try:
            error = future.exception()
        except concurrent.futures.CancelledError:
            error = None
        if error is not None and not future.cancelled():
            raise RuntimeError(f"shard {index} could not be computed: {error!r}") from error
    if future.cancelled():
        raise RuntimeError(
            f"shard {index} is gone: its future was cancelled, or was scattered to a worker that "
            "has died. Give sum_over the data itself, or a future that Dask can compute again"
        )
