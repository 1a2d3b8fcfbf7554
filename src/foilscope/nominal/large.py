"""Very many people: the default engine sweeps a sample of them, and then passes over everyone once.

The sample settles the dimensions and comes close to the items' weights. In the pass, each person is scored
under those weights. The items then take one Newton step on everyone's answers, which removes most of the
sample's error. Memory holds each person's posterior, and the working arrays of the sample alone.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array

from foilscope.arrays import Floats, Ints
from foilscope.core.layout import Layout
from foilscope.nominal import newton, symmetric
from foilscope.nominal.persons import Block, ItemTerms, Normals, Sums, Workers, block_rows, shard_rows
from foilscope.nominal.posterior import Posterior
from foilscope.nominal.start import spread_rows
from foilscope.progress import Progress

# The sample has this many people for each free option that a person meets, and at least the fewest. It then
# shows every dimension whose abilities have a reliability of about 0.12 or more.
PERSONS_AN_OPTION = 250
FEWEST_PERSONS = 50_000
# A sample saves time only if there are this many times as many people.
_WORTH_SAMPLING = 1.5
# An item that would have fewer answers than this in the sample brings in everyone who answered it.
_FEWEST_ANSWERS = 2000
# Everyone takes the steps after which a trial block moves by less than this, as a root mean square. That is
# usually three, which bias the slopes by under 2%. Two bias those of weak dimensions by 4%.
_LAST_MOVE = 0.02
_MOST_STEPS = 30
_TRIAL_PERSONS = 2048
# The items take only one step, so it allows fully for the persons following them.
_FOLLOWING_TERMS = 10


def sample_of(codes: Ints, n_answers: Ints, layout: Layout) -> Ints:
    """The rows of `codes` to sweep: all of them, unless they are very many. `n_answers` is (items,)."""
    share_answered = n_answers.mean() / len(codes)
    size = max(FEWEST_PERSONS, int(PERSONS_AN_OPTION * layout.n_free * share_answered))
    if len(codes) < _WORTH_SAMPLING * size:
        return codes
    rare_items = n_answers * size / len(codes) < _FEWEST_ANSWERS
    needed = np.flatnonzero((codes[:, rare_items] >= 0).any(axis=1))
    spread = spread_rows(codes, size)
    return codes[np.concatenate([spread, np.setdiff1d(needed, spread)])]


def extend(
    codes: Ints, n_answers: Ints, sample: Ints, fitted: Posterior, workers: Workers, progress: Progress
) -> Posterior:
    """From the posterior of a sample to that of everyone.

    Args:
        codes: (persons, items) everyone's answers.
        n_answers: (items,) how many of them answered each item.
        sample: The rows of `codes` that were swept.
        fitted: The sample's identified posterior.
        workers: The threads or the cluster that score the people.
        progress: Is told of each shard that is scored.
    """
    layout, size = fitted.layout, fitted.n_dims + 1
    state = newton.State.at(layout, fitted.weights)
    # Where everyone's answers will pin the items down, the sample's uncertainty about them has no place in
    # the pass.
    no_shares = np.zeros(layout.n_rows) if newton.items_well_known(n_answers, len(codes), layout) else None
    covariances = fitted.covariances[:, *symmetric.triangle(size)]
    scorer = _Scorer.trained(
        sample, fitted, ItemTerms.of(state.weights, covariances, np.eye(size), no_shares)
    )

    shards = [codes[rows] for rows in shard_rows(codes, layout.n_options)]
    sums = Sums.zeros(scorer.terms)

    def scored_blocks() -> Iterator[Normals]:
        nonlocal sums
        for done, (normals, shard_sums) in enumerate(workers.map(scorer.score, shards), 1):
            sums += shard_sums
            progress("Nominal model: scoring everyone", done, len(shards))
            yield from normals

    persons = Normals.joined(scored_blocks(), len(codes), fitted.n_dims)
    state, _ = newton.advance(layout, state, sums, _FOLLOWING_TERMS)
    return state.posterior(layout, persons).identified()


@dataclass(frozen=True, eq=False)
class _Scorer:
    """Scores people in a fixed number of steps, so that the same answers get the same abilities in any block.

    A person starts at the sum of the `contributions` (options, dims) of their answers, plus the `constant`
    (dims,), with the sample's mean posterior `covariance` (packed,).
    """

    layout: Layout
    terms: ItemTerms
    contributions: Floats
    constant: Floats
    covariance: Floats
    n_steps: int = 0

    @classmethod
    def trained(cls, sample: Ints, fitted: Posterior, terms: ItemTerms) -> "_Scorer":
        """Regress the sample's abilities on their sufficient statistic, the summed slopes of the answers."""
        layout = fitted.layout
        chosen = _sparse_one_hot(sample, layout)
        # Measured from the mean answer to its item, an answer that is missing adds nothing on average.
        counts = chosen.sum(axis=0)[:, None]
        mean_slopes = layout.item_sums(counts * fitted.slopes) / np.maximum(layout.item_sums(counts), 1)
        slopes = fitted.slopes - mean_slopes[layout.item_of]
        predictors = np.column_stack([chosen @ slopes, np.ones(len(sample))])
        coefficients = np.linalg.lstsq(predictors.T @ predictors, predictors.T @ fitted.abilities)[0]
        contributions = (slopes @ coefficients[:-1]).astype(np.float32)
        covariance = fitted.ability_moments()[2][symmetric.triangle(fitted.n_dims)].astype(np.float32)
        scorer = cls(layout, terms, contributions, coefficients[-1], covariance)

        trial = sample[spread_rows(sample, _TRIAL_PERSONS)]
        block = scorer._block(trial, scorer._starts(trial))
        # The first step has no tilts to go by, so it never counts as the last.
        block.step(terms)
        for n_steps in range(2, _MOST_STEPS + 1):  # noqa: B007
            block.step(terms)
            if (block.moves**2).sum() <= _LAST_MOVE**2 * block.moves.size:
                break
        return replace(scorer, n_steps=n_steps)

    def score(self, codes: Ints) -> tuple[list[Normals], Sums]:
        """These people's posteriors, block by block, and their sums for the items' step."""
        starts = self._starts(codes)
        normals, sums = [], Sums.zeros(self.terms)
        for rows in block_rows(codes, self.layout.n_options):
            block = self._block(codes[rows], starts[rows])
            for _ in range(self.n_steps - 1):
                block.step(self.terms)
            block.step(self.terms, sums)
            normals.append(block.normals())
        return normals, sums

    def _starts(self, codes: Ints) -> Floats:
        return _sparse_one_hot(codes, self.layout) @ self.contributions + self.constant

    def _block(self, codes: Ints, starts: Floats) -> Block:
        block = Block(codes, self.layout.n_options, starts)
        block.moments[: len(self.covariance)] += self.covariance[:, None]
        return block


def _sparse_one_hot(codes: Ints, layout: Layout) -> csr_array:
    """(persons, options): one where the person chose the option."""
    answered = codes >= 0
    options = (codes + layout.starts)[answered]
    first_answers = np.append(0, np.count_nonzero(answered, axis=1).cumsum())
    ones = np.ones(len(options), np.float32)
    return csr_array((ones, options, first_answers), shape=(len(codes), layout.n_rows))
