"""Pairs of sheets that share more wrong answers than ability explains.

A fast likelihood ratio over all pairs gives each sheet its likeliest source, and those pairs then get an
exact test. Likeness says nothing of its cause: a row that was entered twice looks the same as a copy.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from foilscope.arrays import Codes, Counts, Indices, Mask, Probabilities
from foilscope.core.compiled import f32, kernel
from foilscope.parallel import block_threads
from foilscope.screening.sheets import Sheets

# Log ratios in fixed point. Sums of 16-bit integers are the fastest that a processor has.
FixedPoint = NDArray[np.int16]

# A copy repeats each answer of its source with this chance. It serves only to choose the pairs to test.
_FIDELITY = 0.8
# A pair is tested only if copying explains it better by this log-likelihood ratio.
_LEAST_LOG_RATIO = 3
# This is added to each answer's chance, so that a single rare answer cannot decide.
_LEAST_CHANCE = 1e-3
# A wrong answer gets its chance at an ability this many nodes (0.6 SD) below the person's own, if that is
# higher. Two people who are weak on one topic share more wrong answers than their general ability predicts.
_TOPIC_ALLOWANCE = 2
# A run of one letter this long may be a filled ending, which many people share without copying.
_FILLED_RUN = 4
# So many sheets are compared with all earlier ones at a time, which keeps their terms in the cache.
_SHEETS_AT_ONCE = 512


@dataclass(frozen=True)
class Pairs:
    """Tested pairs of sheets. Each field is (pairs,).

    first, second  the two sheets
    n_shared       the wrong answers that they share, without those that the test leaves out
    p_value        the chance that independent people share so many or more
    """

    first: Indices
    second: Indices
    n_shared: Counts
    p_value: Probabilities

    def below(self, p_value: float) -> "Pairs":
        """Return the pairs whose p-value is under this one."""
        kept = self.p_value < p_value
        return Pairs(self.first[kept], self.second[kept], self.n_shared[kept], self.p_value[kept])

    @property
    def sheets(self) -> Indices:
        """Both sheets of each pair, as (pairs, 2)."""
        return np.column_stack([self.first, self.second])


def closest_pairs(sheets: Sheets) -> tuple[Indices, Indices]:
    """Find, for each of the `sheets`, the earlier one of another person that best explains it as a copy.

    With fidelity f, the log-likelihood ratio of copying against independence is

        sum over the source's wrong answers of log(1 - f + f [the copy has it too] / p),

    where p is the answer's chance at the copy's ability. Returns the sources and the copies, each (pairs,),
    for the sheets whose best ratio is large enough to test.
    """
    most_options = sheets.log_curves.shape[1]
    curves = np.exp(sheets.log_curves).astype(f32)

    # Each sheet's wrong answers, one sheet after another, numbered through all the options of the test.
    is_wrong = sheets.choices > 0
    n_wrong = is_wrong.sum(axis=1)
    first_wrong = np.r_[0, np.cumsum(n_wrong)]
    _, wrong_items = np.nonzero(is_wrong)
    wrong_options = (wrong_items * most_options + sheets.choices[is_wrong]).astype(np.uint32)

    # The scale is the finest at which no sum can overflow.
    largest_term = 1 - np.log(_LEAST_CHANCE)
    most_terms = max(n_wrong.max(), _LEAST_LOG_RATIO)
    units_per_nat = np.iinfo(np.int16).max / largest_term / most_terms
    least_sum = int(_LEAST_LOG_RATIO * units_per_nat)
    # A person's sittings stand together, so their sources are the sheets before their first.
    n_sources = np.searchsorted(sheets.person, sheets.person).astype(np.int32)

    def sources_of_block(start: int) -> Indices:
        """The tables here are (items, options, copies)."""
        block = slice(start, start + _SHEETS_AT_ONCE)
        choices = sheets.choices[block].T[:, None]
        posterior = sheets.posterior[block].T.astype(f32)
        chances = curves @ posterior + f32(_LEAST_CHANCE)
        is_same = choices == np.arange(most_options)[:, None]
        ratios = f32(1 - _FIDELITY) + is_same * (f32(_FIDELITY) / chances)
        log_ratios = np.log(ratios) * (choices >= 0)
        terms = np.rint(log_ratios * f32(units_per_nat)).astype(np.int16)
        by_option = terms.reshape(-1, terms.shape[2])
        return _best_sources(first_wrong, wrong_options, by_option, n_sources[block], least_sum)

    with block_threads() as spread:
        by_block = spread(sources_of_block, range(0, len(sheets), _SHEETS_AT_ONCE))
        sources = np.concatenate(list(by_block))
    copies = np.flatnonzero(sources >= 0)
    return sources[copies], copies


@kernel
def _best_sources(
    first_wrong: Indices, wrong_options: Indices, terms: FixedPoint, n_sources: Counts, least_sum: int
) -> Indices:
    """Return, for each copy, the sheet whose wrong options have the largest sum of `terms`, or -1.

    first_wrong    (sheets + 1,) where each sheet's part of `wrong_options` starts
    wrong_options  (wrong answers,) rows of `terms`
    terms          (options, copies)
    n_sources      (copies,) only the sheets before this one can be the copy's source
    least_sum      a sum must exceed this
    """
    n_copies = len(n_sources)
    sums = np.empty(n_copies, np.int16)
    best_sums = np.full(n_copies, least_sum, np.int16)
    best_sources = np.full(n_copies, -1, np.int32)
    for source in range(n_sources[-1]):
        for copy in range(n_copies):
            sums[copy] = 0
        for answer in range(first_wrong[source], first_wrong[source + 1]):
            option = wrong_options[answer]
            for copy in range(n_copies):
                sums[copy] += terms[option, copy]

        # Written without a branch, and in 32 bits, this loop uses vector registers.
        candidate = np.int32(source)
        for copy in range(n_copies):
            best_sum = best_sums[copy]
            best_source = best_sources[copy]
            is_better = (sums[copy] > best_sum) & (candidate < n_sources[copy])
            best_sums[copy] = sums[copy] if is_better else best_sum
            best_sources[copy] = candidate if is_better else best_source
    return best_sources


def judge_pairs(sheets: Sheets, first: Indices, second: Indices, letters: Indices, explained: Mask) -> Pairs:
    """Test whether each pair of sheets shares more wrong answers than independent people would.

    Were the two independent, the number of one's wrong answers that the other also gave would be a sum of
    independent trials, with the chances at the other's ability. The p-value is the upper tail of that sum,
    and the larger of the two ways round. Answers in a long run of one letter are left out.

    sheets         all the sheets
    first, second  (pairs,) positions among them
    letters        (items, options) a number for each label, or -1 where labels are not letters
    explained      (items, options) answers that people may share for another reason, which are left out
    """
    items = np.arange(sheets.choices.shape[1])
    nodes = np.arange(sheets.log_curves.shape[2])
    lower_nodes = np.maximum(nodes - _TOPIC_ALLOWANCE, 0)
    curves = np.exp(np.maximum(sheets.log_curves, sheets.log_curves[:, :, lower_nodes]))

    p_values = []
    for source, copy in ((first, second), (second, first)):
        of_source = sheets.choices[source]
        of_copy = sheets.choices[copy]
        marked_letters = np.where(of_source >= 0, letters[items, of_source], -1)
        is_trial = (of_source > 0) & (of_copy >= 0)
        is_trial &= ~explained[items, of_source] & ~_in_long_run(marked_letters)
        n_shared = (is_trial & (of_source == of_copy)).sum(axis=1)
        p_values.append(_upper_tails(of_source, is_trial, sheets.posterior[copy], curves, n_shared))
    return Pairs(first, second, n_shared, np.maximum(*p_values))


def _in_long_run(letters: Indices) -> Mask:
    """Mark the `letters` (sheets, items) that lie in a long run of one letter."""
    starts_run = np.diff(letters, axis=1, prepend=-2) != 0
    run = starts_run.cumsum().reshape(letters.shape)
    run_lengths = np.bincount(run.ravel())
    return (run_lengths[run] >= _FILLED_RUN) & (letters >= 0)


@kernel
def _upper_tails(
    answers: Codes, is_trial: Mask, posterior: Probabilities, curves: Probabilities, n_shared: Counts
) -> Probabilities:
    """Return the chance of `n_shared` matches or more for each pair, as (pairs,).

    The distribution of the count is built up a trial at a time. Its last cell collects all larger counts.

    answers, is_trial  (pairs, items) the source's answers, and which of them count
    posterior          (pairs, nodes) the copy's ability
    curves             (items, options, nodes)
    """
    tails = np.empty(len(answers))
    for pair in range(len(answers)):
        by_count = np.zeros(n_shared[pair] + 1)
        by_count[0] = 1
        for item in range(answers.shape[1]):
            if not is_trial[pair, item]:
                continue
            answer = answers[pair, item]
            chance = 0.0
            for node in range(posterior.shape[1]):
                chance += posterior[pair, node] * curves[item, answer, node]
            for count in range(n_shared[pair] - 1, -1, -1):
                by_count[count + 1] += by_count[count] * chance
                by_count[count] *= 1 - chance
        tails[pair] = by_count[-1]
    return tails
