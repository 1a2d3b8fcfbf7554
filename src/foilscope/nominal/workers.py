"""Where the person step runs: on this process's threads, or on a Dask cluster.

People are cut into *shards*, each of which is one task, and shards into *blocks*, which fit in the cache. The
cuts depend only on the answers, and the shards' sums are added in order. The result therefore does not depend
on where a shard ran or on the number of threads.
"""

import copy
import math
import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial, reduce
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from foilscope.arrays import Codes, Counts, Floats
from foilscope.nominal.items import Sums
from foilscope.nominal.matrices import VECTOR_LENGTH
from foilscope.nominal.persons import BasisChange, Block, ItemTerms
from foilscope.nominal.posterior import Normals
from foilscope.parallel import block_threads, cluster_client

if TYPE_CHECKING:
    from distributed import Client, Future

# The cells of a block, each an option for a person, that stay in the cache.
_CELLS_IN_A_BLOCK = 1_000_000
# The fewest and the most answers to an average item in a block. Fewer make the kernels' loops too short, and
# more gain nothing.
_ANSWERS_AN_ITEM = (288, 448)
# Every shard has sums of its own for all options, so shards hold several blocks and are limited in number.
_BLOCKS_IN_A_SHARD = 4
_MOST_SHARDS = 64

Shard = list[Block]
Result = TypeVar("Result")


class Threads:
    """Holds the people of a fit in this process.

    map     an ordered `map` that runs on the threads
    shards  the people, in the order of their rows
    """

    def __init__(self, ordered_map: Callable[..., Iterator]) -> None:
        self.map = ordered_map
        self.shards: list[Shard] = []

    def load(self, codes: Codes, n_options: Counts, abilities: Floats) -> None:
        """Take in the people. The arguments are those of a `Block`."""

        def load_shard(rows: slice) -> Shard:
            return _load_shard(codes[rows], n_options, abilities[rows])

        self.shards = list(self.map(load_shard, shard_rows(codes, n_options)))

    def step_persons(self, change: BasisChange, terms: ItemTerms) -> Sums:
        """Apply the `change` of basis, step everyone under the items' `terms`, and return their sums."""
        step_shard = partial(_step_shard, change=change, terms=terms)
        return reduce(operator.add, self.map(step_shard, self.shards))

    def unload(self) -> Iterator[Normals]:
        """Yield the people's posteriors block by block, in the order of the rows, and free each shard."""
        while self.shards:
            yield from _shard_normals(self.shards.pop(0))


class Cluster:
    """Holds the people on Dask's workers, with the methods of `Threads`. Dask redoes a lost worker's part."""

    def __init__(self, client: "Client") -> None:
        self.submit = partial(client.submit, pure=False)
        self.shards: list[Future] = []

    def map(self, work: Callable[..., Result], parts: list) -> Iterator[Result]:
        """Run `work` on each of the `parts` on the cluster, and yield the results in order."""
        futures = [self.submit(work, part) for part in parts]
        return (future.result() for future in futures)

    def load(self, codes: Codes, n_options: Counts, abilities: Floats) -> None:
        """Send each shard of the people to a worker, where it stays."""
        self.shards = [
            self.submit(_load_shard, codes[rows], n_options, abilities[rows])
            for rows in shard_rows(codes, n_options)
        ]

    def step_persons(self, change: BasisChange, terms: ItemTerms) -> Sums:
        """Step every shard where it lies, and bring back only the sums."""
        # These are sent once, as the results of tasks, which unlike scattered data outlive their worker.
        shared_change = self.submit(BasisChange, *change)
        shared_terms = self.submit(ItemTerms, *terms)
        stepped = [self.submit(_step_copy, shard, shared_change, shared_terms) for shard in self.shards]
        self.shards = [self.submit(operator.getitem, pair, 0) for pair in stepped]
        return reduce(operator.add, self.map(operator.itemgetter(1), stepped))

    def unload(self) -> Iterator[Normals]:
        """Fetch the people's posteriors, in the order of the rows."""
        for blocks in self.map(_shard_normals, self.shards):
            yield from blocks
        self.shards = []


Workers = Threads | Cluster


@contextmanager
def workers_at(scheduler: str | None) -> Iterator[Workers]:
    """Yield the Dask cluster at the address `scheduler`, or without one this process's threads."""
    with block_threads() as ordered_map:
        if scheduler is None:
            yield Threads(ordered_map)
        else:
            with cluster_client(scheduler) as client:
                yield Cluster(client)


def shard_rows(codes: Codes, n_options: Counts) -> list[slice]:
    """Cut the rows of `codes` (persons, items) into shards, for items with `n_options` (items,)."""
    n_blocks = len(block_rows(codes, n_options))
    if n_blocks <= 2:
        return _equal_runs(len(codes), 1)
    # An even number of shards keeps an even number of threads busy to the end.
    n_shards = 2 * math.ceil(n_blocks / _BLOCKS_IN_A_SHARD / 2)
    return _equal_runs(len(codes), min(n_shards, _MOST_SHARDS))


def block_rows(codes: Codes, n_options: Counts) -> list[slice]:
    """Cut the rows of `codes` (persons, items) into blocks, for items with `n_options` (items,)."""
    n_answers = max(int(np.count_nonzero(codes >= 0)), 1)
    share_answered = n_answers / max(codes.size, 1)
    answers_an_item = np.clip(_CELLS_IN_A_BLOCK / n_options.sum(), *_ANSWERS_AN_ITEM)

    # The last few people make a block of their own, so that the other blocks fill whole vectors.
    n_whole = len(codes) - len(codes) % VECTOR_LENGTH
    blocks = _equal_runs(n_whole, math.ceil(n_whole * share_answered / answers_an_item))
    if n_whole < len(codes):
        blocks.append(slice(n_whole, len(codes)))
    return blocks


def _equal_runs(n_rows: int, n_runs: int) -> list[slice]:
    """Cut `n_rows` into at most `n_runs`, all but the last of which are equally many whole vectors."""
    n_vectors = math.ceil(n_rows / max(n_runs, 1) / VECTOR_LENGTH)
    length = VECTOR_LENGTH * max(n_vectors, 1)
    return [slice(start, min(start + length, n_rows)) for start in range(0, n_rows, length)]


def _load_shard(codes: Codes, n_options: Counts, abilities: Floats) -> Shard:
    return [Block(codes[rows], n_options, abilities[rows]) for rows in block_rows(codes, n_options)]


def _step_shard(shard: Shard, change: BasisChange, terms: ItemTerms) -> Sums:
    """Step a shard's people in place, and return their sums."""
    sums = Sums.zeros(terms)
    for block in shard:
        block.change_basis(change)
        sums.step_and_add(block, terms)
    return sums


def _step_copy(shard: Shard, change: BasisChange, terms: ItemTerms) -> tuple[Shard, Sums]:
    """Step a copy of the shard, since Dask may run a task again on the same input after it loses a worker."""
    shard = copy.deepcopy(shard)
    return shard, _step_shard(shard, change, terms)


def _shard_normals(shard: Shard) -> list[Normals]:
    return [block.normals() for block in shard]
