"""Very many people: the default engine sweeps a sample of them, and then passes over everyone once.

The sample settles the dimensions and comes close to the items' weights. In the pass, each person is scored
under those weights. The items then take one Newton step on everyone's answers, which removes most of the
sample's error. Memory holds each person's posterior, and the working arrays of the sample alone.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.sparse import csr_array

from foilscope.arrays import Codes, Counts, Floats
from foilscope.core.layout import Layout
from foilscope.nominal import matrices, newton
from foilscope.nominal.items import Sums
from foilscope.nominal.persons import Block, ItemTerms
from foilscope.nominal.posterior import Normals, Posterior
from foilscope.nominal.start import stratified_rows
from foilscope.nominal.workers import Workers, block_rows, shard_rows
from foilscope.progress import Progress

# The sample's people for each free option that a person meets. It then shows every dimension whose abilities
# have a reliability of about 0.12 or more.
PERSONS_AN_OPTION = 250
# The smallest sample, which takes only seconds to sweep.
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
# The iterations by which `items.step` is lengthened. There is only one step, so it has to go all the way.
_LENGTHENINGS = 10


def sample_to_sweep(codes: Codes, n_answers: Counts, layout: Layout) -> Codes:
    """Return the rows of `codes` to sweep, which are `codes` itself unless the people are very many.

    codes      (persons, items) everyone's answers
    n_answers  (items,) how many of them answered each item
    layout     the options of those items
    """
    share_answered = n_answers.mean() / len(codes)
    size = max(FEWEST_PERSONS, int(PERSONS_AN_OPTION * layout.n_free * share_answered))
    if len(codes) < _WORTH_SAMPLING * size:
        return codes
    rows = stratified_rows(codes, size)
    is_rare = n_answers * size / len(codes) < _FEWEST_ANSWERS
    answered_rare = np.flatnonzero((codes[:, is_rare] >= 0).any(axis=1))
    return codes[np.concatenate([rows, np.setdiff1d(answered_rare, rows)])]


def extend_to_everyone(
    fitted: Posterior, *, sample: Codes, codes: Codes, n_answers: Counts, workers: Workers, progress: Progress
) -> Posterior:
    """Return everyone's identified posterior, from that of a sample.

    fitted     the sample's identified posterior
    sample     (sampled persons, items) the answers that were swept
    codes      (persons, items) everyone's answers
    n_answers  (items,) how many of them answered each item
    workers    the threads or the cluster that score the people
    progress   is told of each shard that is scored
    """
    layout = fitted.layout
    # Where everyone's answers will pin the items down, the sample's uncertainty about them has no place in
    # the pass. Complements of zero leave it out.
    well_known = newton.items_well_known(n_answers, len(codes), layout)
    complements = np.zeros(layout.n_rows) if well_known else None
    terms = ItemTerms.from_normals(fitted.weights, matrices.pack(fitted.covariances), complements)

    guess = _LinearGuess.from_sample(sample, fitted)
    score = partial(_score_shard, guess=guess, terms=terms, n_steps=_steps_needed(sample, guess, terms))
    shards = [codes[rows] for rows in shard_rows(codes, layout.n_options)]
    sums = Sums.zeros(terms)

    def scored_blocks() -> Iterator[Normals]:
        """Yield each block as it comes, so that it is freed once joined, and add up the sums meanwhile."""
        nonlocal sums
        for done, (blocks, shard_sums) in enumerate(workers.map(score, shards), 1):
            sums += shard_sums
            progress("Nominal model: scoring everyone", done, len(shards))
            yield from blocks

    persons = Normals.joined(scored_blocks(), len(codes), fitted.n_dims)
    state = newton.State.at_rest(layout, fitted.weights)
    state, _ = newton.update_items(layout, state, sums, _LENGTHENINGS)
    return state.posterior(layout, persons).identified()


@dataclass(frozen=True, eq=False)
class _LinearGuess:
    """A first guess at a person's posterior, from which few steps are needed.

    layout         the options
    contributions  (options, dims) what choosing each option adds to the mean
    constant       (dims,) what is added for everyone
    covariance     (packed,) the sample's mean posterior covariance
    """

    layout: Layout
    contributions: Floats
    constant: Floats
    covariance: Floats

    @classmethod
    def from_sample(cls, sample: Codes, fitted: Posterior) -> "_LinearGuess":
        """Regress the sample's abilities on their sufficient statistic, the summed slopes of the answers."""
        layout = fitted.layout
        chosen = _sparse_one_hot(sample, layout)
        # Measured from the mean answer to its item, an answer that is missing adds nothing on average.
        counts = chosen.sum(axis=0)[:, None]
        n_answers = np.maximum(layout.item_sums(counts), 1)
        mean_slopes = layout.item_sums(counts * fitted.slopes) / n_answers
        slopes = fitted.slopes - mean_slopes[layout.item_of]

        predictors = np.column_stack([chosen @ slopes, np.ones(len(sample))])
        coefficients = np.linalg.lstsq(predictors.T @ predictors, predictors.T @ fitted.abilities)[0]
        return cls(
            layout=layout,
            contributions=(slopes @ coefficients[:-1]).astype(np.float32),
            constant=coefficients[-1],
            covariance=matrices.pack(fitted.ability_moments().within).astype(np.float32),
        )

    def means(self, codes: Codes) -> Floats:
        """Return the guessed abilities (persons, dims) of the people who gave the answers `codes`."""
        return _sparse_one_hot(codes, self.layout) @ self.contributions + self.constant

    def block(self, codes: Codes, means: Floats) -> Block:
        """Return a block of those people, at these `means` and the guessed covariance."""
        block = Block(codes, self.layout.n_options, means)
        block.moments[: len(self.covariance)] += self.covariance[:, None]
        return block


def _steps_needed(sample: Codes, guess: _LinearGuess, terms: ItemTerms) -> int:
    """Count the steps that settle some of the sample.

    Everyone then takes this number, so that the same answers get the same abilities in any block.
    """
    trial = sample[stratified_rows(sample, _TRIAL_PERSONS)]
    block = guess.block(trial, guess.means(trial))
    # The first step has no tilts to go by, so it never counts as the last.
    block.step(terms)
    for n_steps in range(2, _MOST_STEPS):
        block.step(terms)
        if (block.moves**2).sum() <= _LAST_MOVE**2 * block.moves.size:
            return n_steps
    return _MOST_STEPS


def _score_shard(
    codes: Codes, guess: _LinearGuess, terms: ItemTerms, n_steps: int
) -> tuple[list[Normals], Sums]:
    """Return the posteriors of a shard's people, block by block, and their sums for the item step."""
    means = guess.means(codes)
    normals = []
    sums = Sums.zeros(terms)
    for rows in block_rows(codes, guess.layout.n_options):
        block = guess.block(codes[rows], means[rows])
        for _ in range(n_steps - 1):
            block.step(terms)
        sums.step_and_add(block, terms)
        normals.append(block.normals())
    return normals, sums


def _sparse_one_hot(codes: Codes, layout: Layout) -> csr_array:
    """Return a sparse matrix (persons, options) with a one where the person chose the option."""
    answered = codes >= 0
    options = (codes + layout.starts)[answered]
    first_answers = np.append(0, np.count_nonzero(answered, axis=1).cumsum())
    ones = np.ones(len(options), np.float32)
    return csr_array((ones, options, first_answers), shape=(len(codes), layout.n_rows))
