"""The persons' half of a sweep: blocks of people, swept by local threads or by a Dask cluster.

People are cut into shards, and shards into blocks, in a way that depends only on the answers. The shards'
sums are added in order, so the result does not depend on where a shard ran or on the number of threads.
"""

import copy
import math
import operator
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from foilscope.arrays import Floats, Ints
from foilscope.core.answers import by_item
from foilscope.nominal import kernels, symmetric
from foilscope.nominal.products import VECTOR_LENGTH, zeros
from foilscope.parallel import block_threads, cluster_client

# A block has about this many cells, which are an option for a person, so that it stays in the cache. The
# answers to an average item stay between two limits: fewer make the loops too short, and more gain nothing.
_CELLS_IN_A_BLOCK = 1_000_000
_ANSWERS_AN_ITEM = (288, 448)
# Every shard has sums of its own for all options, so shards hold several blocks and are limited in number.
_BLOCKS_IN_A_SHARD = 4
_MOST_SHARDS = 64


class ItemTerms(NamedTuple):
    """What the persons' step needs of the items, in float32. Sizes and packing are as in `kernels`.

    weights           (options, size) E w
    products          (options, packed) E w E w'
    covariances       (options, packed) cov(w); it has no rows if it has been merged into the products
    ..._forms         the same times the entries' multiplicities, so that a product with E x x' is a trace
    ability_map       (size, earlier size) takes a person's x from the basis of their last step to this one
    moment_map        the same for their packed moments
    """

    weights: Floats
    products: Floats
    product_forms: Floats
    covariances: Floats
    covariance_forms: Floats
    ability_map: Floats
    moment_map: Floats

    @classmethod
    def of(
        cls, weights: Floats, covariances: Floats, ability_map: Floats, other_shares: Floats | None = None
    ) -> "ItemTerms":
        """From weights (options, size) and their covariances (options, packed).

        The items' uncertainty adds sum_c p_c (1 - p_c) x' cov(w_c) x to the variance of a person's
        tendencies. If `other_shares` (options,) are given, they stand in for 1 - p_c. That term then has the
        same form as the one from the products, and merging the two saves a quarter of a step.
        """
        products = symmetric.outer(weights.T.astype(np.float32)).T
        if other_shares is not None:
            products += covariances * other_shares[:, None]
            covariances = covariances[:0]
        multiplicities = symmetric.multiplicities(weights.shape[1])
        arrays = (
            weights,
            products,
            products * multiplicities,
            covariances,
            covariances * multiplicities,
            ability_map,
            symmetric.congruence(ability_map),
        )
        return cls(*(np.ascontiguousarray(array, dtype=np.float32) for array in arrays))


@dataclass(eq=False)
class Sums:
    """What the items' step needs of the persons, summed over them.

    linear, share_moments, hessians  the options' quadratics, as `kernels.add_item_sums` gives them
    moments          (packed,) E x x', whose last entry counts the people
    mean_products    (size, size) E x E x'
    evidence         (dims,) as `kernels.update_persons` gives it
    log_determinant  of the persons' covariances
    log_likelihood   expected under the normals from before the step
    """

    linear: Floats
    share_moments: Floats
    hessians: Floats
    moments: Floats
    mean_products: Floats
    evidence: Floats
    log_determinant: float = 0.0
    log_likelihood: float = 0.0

    @classmethod
    def zeros(cls, terms: ItemTerms) -> "Sums":
        (n_options, size), n_packed = terms.weights.shape, terms.products.shape[1]
        return cls(
            linear=np.zeros((n_options, size), np.float32),
            share_moments=np.zeros((n_options, n_packed), np.float32),
            hessians=np.zeros((n_options, n_packed), np.float32),
            moments=np.zeros(n_packed),
            mean_products=np.zeros((size, size)),
            evidence=np.zeros(size - 1),
        )

    def __add__(self, other: "Sums") -> "Sums":
        return Sums(*(getattr(self, f.name) + getattr(other, f.name) for f in fields(self)))

    @property
    def other_shares(self) -> Floats:
        """(options,): the mean of 1 - p_c among those who choose option c."""
        return self.hessians[:, -1] / np.maximum(self.share_moments[:, -1], np.finfo(np.float32).tiny)

    @property
    def n_persons(self) -> int:
        return round(self.moments[-1])


class Normals(NamedTuple):
    """The persons' posteriors, in float32: means (dims, persons) and covariances (packed, persons)."""

    means: Floats
    covariances: Floats

    @classmethod
    def joined(cls, parts: Iterable["Normals"], n_persons: int, n_dims: int) -> "Normals":
        """Filled a part at a time, since for millions of people a second copy would count."""
        n_packed = n_dims * (n_dims + 1) // 2
        whole = cls(np.empty((n_dims, n_persons), np.float32), np.empty((n_packed, n_persons), np.float32))
        start = 0
        for part in parts:
            own = slice(start, start := start + part.means.shape[1])
            whole.means[:, own], whole.covariances[:, own] = part
        return whole


class Block:
    """Some people's answers with their tilts, and the second moments and last moves of their abilities."""

    def __init__(self, codes: Ints, n_options: Ints, abilities: Floats) -> None:
        """`codes` is (persons, items), and `abilities` (persons, dims) is where the people start."""
        self.answers = by_item(codes, n_options)
        # Each item's places are filled up to whole vectors. Its cells are then an array (options, places).
        widths = -(-np.diff(self.answers.first_place) // VECTOR_LENGTH) * VECTOR_LENGTH
        self.first_cell = np.append(0, np.cumsum(widths * n_options))
        self.moves: Floats = np.zeros(abilities.shape[::-1], np.float32)
        vectors = np.vstack([abilities.T, np.ones(len(codes))])
        self.moments = np.ascontiguousarray(symmetric.outer(vectors), dtype=np.float32)
        self.tilts = zeros(1, self.first_cell[-1])

    @property
    def means(self) -> Floats:
        """(size, persons): the mean abilities, and a row of ones."""
        return self.moments[-len(self.moves) - 1 :]

    def normals(self) -> Normals:
        """The posteriors, with covariances E[theta theta'] - E theta E theta'."""
        abilities = self.means[:-1]
        return Normals(abilities, self.moments[: -len(self.means)] - symmetric.outer(abilities))

    def step(self, terms: ItemTerms, sums: Sums | None = None) -> None:
        """Move each person by one Newton step. If `sums` are given, add these people to them."""
        answers = self.answers
        places = (answers.first_option, answers.first_place, self.first_cell, answers.person)
        options = (
            terms.weights,
            terms.products,
            terms.product_forms,
            terms.covariances,
            terms.covariance_forms,
        )
        n_packed, n_persons = len(terms.moment_map), self.moments.shape[1]
        # The basis has changed since these people's last step.
        self.moments = moments = np.matmul(terms.moment_map, self.moments, out=zeros(n_packed, n_persons))
        self.moves = terms.ability_map[:-1, :-1] @ self.moves

        expansion = zeros(3, self.first_cell[-1])
        linear, curvature = zeros(*self.means.shape), zeros(*moments.shape)
        log_likelihood = kernels.expand(
            *places, answers.choice, *options, moments, self.tilts, expansion, linear, curvature
        )
        evidence = sums.evidence if sums else np.zeros(len(self.moves))
        log_determinant = kernels.update_persons(linear, curvature, moments, self.moves, evidence)
        if sums:
            quadratics = (sums.linear, sums.share_moments, sums.hessians)
            kernels.add_item_sums(*places, terms.weights, moments, expansion, *quadratics)
            sums.moments += moments.sum(axis=1)
            sums.mean_products += self.means @ self.means.T
            sums.log_determinant += log_determinant
            sums.log_likelihood += log_likelihood


def block_rows(codes: Ints, n_options: Ints) -> list[slice]:
    """Runs of rows of `codes` (persons, items), each a block."""
    share_answered = max(int(np.count_nonzero(codes >= 0)), 1) / max(codes.size, 1)
    answers_an_item = np.clip(_CELLS_IN_A_BLOCK / n_options.sum(), *_ANSWERS_AN_ITEM)
    # The last few people make a block of their own, so that the others fill whole vectors.
    n_whole = len(codes) - len(codes) % VECTOR_LENGTH
    blocks = _equal_runs(n_whole, math.ceil(n_whole * share_answered / answers_an_item))
    return blocks + [slice(n_whole, len(codes))] * (n_whole < len(codes))


def shard_rows(codes: Ints, n_options: Ints) -> list[slice]:
    """Runs of rows, each a shard. Several shards come in an even number, which suits threads."""
    n_blocks = len(block_rows(codes, n_options))
    n_shards = 2 * math.ceil(n_blocks / _BLOCKS_IN_A_SHARD / 2) if n_blocks > 2 else 1
    return _equal_runs(len(codes), min(n_shards, _MOST_SHARDS))


def _equal_runs(n_rows: int, n_runs: int) -> list[slice]:
    length = VECTOR_LENGTH * max(math.ceil(n_rows / max(n_runs, 1) / VECTOR_LENGTH), 1)
    return [slice(start, min(start + length, n_rows)) for start in range(0, n_rows, length)]


def _load_shard(codes: Ints, n_options: Ints, abilities: Floats) -> list[Block]:
    return [Block(codes[rows], n_options, abilities[rows]) for rows in block_rows(codes, n_options)]


def _sweep_shard(shard: list[Block], terms: ItemTerms) -> Sums:
    sums = Sums.zeros(terms)
    for block in shard:
        block.step(terms, sums)
    return sums


def _sweep_copy(shard: list[Block], terms: ItemTerms) -> tuple[list[Block], Sums]:
    """Dask may run a task again after it loses a worker, so a task must leave its input as it was."""
    shard = copy.deepcopy(shard)
    return shard, _sweep_shard(shard, terms)


def _shard_normals(shard: list[Block]) -> list[Normals]:
    return [block.normals() for block in shard]


class Threads:
    """Holds the people of a fit in this process."""

    def __init__(self, each: Callable[..., Iterator[Any]]) -> None:
        self.map = each
        self.shards: list[list[Block]] = []

    def load(self, codes: Ints, n_options: Ints, abilities: Floats) -> None:
        """Take in the answers `codes` (persons, items), and the starting `abilities` (persons, dims)."""

        def load_shard(rows: slice) -> list[Block]:
            return _load_shard(codes[rows], n_options, abilities[rows])

        self.shards = list(self.map(load_shard, shard_rows(codes, n_options)))

    def sweep(self, terms: ItemTerms) -> Sums:
        """Step every person under these item `terms`, and sum what the items' step needs."""
        return reduce(operator.add, self.map(partial(_sweep_shard, terms=terms), self.shards))

    def unload(self) -> Iterator[Normals]:
        """Give up the persons' posteriors, block by block in the order of the rows."""
        while self.shards:
            yield from _shard_normals(self.shards.pop(0))


class Cluster:
    """As `Threads`, on Dask's workers. Dask computes again whatever a lost worker held."""

    def __init__(self, client: Any) -> None:
        self.submit = partial(client.submit, pure=False)
        self.shards: list[Any] = []

    def map(self, work: Callable[[Any], Any], parts: list[Any]) -> Iterator[Any]:
        futures = [self.submit(work, part) for part in parts]
        return (future.result() for future in futures)

    def load(self, codes: Ints, n_options: Ints, abilities: Floats) -> None:
        self.shards = [
            self.submit(_load_shard, codes[rows], n_options, abilities[rows])
            for rows in shard_rows(codes, n_options)
        ]

    def sweep(self, terms: ItemTerms) -> Sums:
        # The terms are sent once, as the result of a task, which unlike scattered data outlives its worker.
        shared_terms = self.submit(ItemTerms, *terms)
        swept = [self.submit(_sweep_copy, shard, shared_terms) for shard in self.shards]
        self.shards = [self.submit(operator.getitem, pair, 0) for pair in swept]
        return reduce(operator.add, self.map(operator.itemgetter(1), swept))

    def unload(self) -> Iterator[Normals]:
        for parts in self.map(_shard_normals, self.shards):
            yield from parts
        self.shards = []


Workers = Threads | Cluster


@contextmanager
def workers_at(scheduler: str | None) -> Iterator[Workers]:
    """The Dask cluster at this address, or without one this process's threads."""
    with block_threads() as each:
        if scheduler is None:
            yield Threads(each)
        else:
            with cluster_client(scheduler) as client:
                yield Cluster(client)
