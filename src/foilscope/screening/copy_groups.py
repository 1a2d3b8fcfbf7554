"""Many copies of one sheet, told apart from many people who share an idea.

Both give the same wrong answers. But a copy follows its source on nearly every item, right answers included
and whatever the person's ability, while the holder of an idea answers by ability wherever the idea does not
apply. In the model, a copy repeats each answer of the source with a chance f, its fidelity, and is otherwise
answered by ability t:

    P(answer | copy, t) = f * [answer is the source's] + (1 - f) * P(answer | t)
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import log_softmax, logsumexp

from foilscope.arrays import Floats, Ints, Mask
from foilscope.core.quadrature import LOG_WEIGHTS, NODES, log_likelihoods
from foilscope.screening.sheets import Sheets

# The share of the items on which a group follows its source, if it copies and if it shares an idea instead.
_SHARED_IF_COPYING, _SHARED_IF_IDEA = 0.95, 0.5
# Copying needs this log Bayes factor, which takes about fifteen telling items. On fewer, people who share an
# idea hand in the same sheet. Once one group is known to have copied, another needs less.
_LEAST_EVIDENCE, _LEAST_FURTHER_EVIDENCE = 9.0, 3.0
# A group of copies repeats at least half of the answers, and is at most a quarter of the sample.
_LEAST_FIDELITY, _LARGEST_GROUP = 0.5, 0.25
# So many wrong answers shared besides the idea's, each by these log odds, are more than the idea and ability
# can account for.
_OTHER_WRONG_ANSWERS, _SURELY_COPIED = 6, -2.0
# Otherwise this share of the suspects must be copies, which may fit worse than ability by this much.
_SHARE_COPYING, _ALLOWANCE = 0.8, 2.5
# The mean abilities that the holders of a wrong idea may have.
_HOLDERS_ABILITIES = np.array([-2.0, -1.5, -1.0, -0.5, 0.0, 0.5])
# To save time, the mixture is fitted to about this many sheets, the nearest to the suspects. For nearness, a
# shared right answer counts a quarter of a wrong one.
_FEWEST_FITTED, _WEIGHT_OF_KEY = 1000, 0.25
# Up to this many sheets are too few for the mixture if their source is a strong one. They count as alike if
# they agree on this share of the items where their idea does not apply. Its holders agree on about half.
_LARGEST_HANDFUL, _ALIKE = 15, 0.8
_EM_STEPS, _MOST_COMPARED = 6, 60


@dataclass(frozen=True)
class _Group:
    """rows     the copies
    source   (items,) the answers that they copy
    against  (items,) the log odds against each of those having been copied
    """

    rows: Ints
    source: Ints
    fidelity: float
    against: Floats

    @property
    def evidence(self) -> float:
        """The log Bayes factor for following the source on nearly all items, against on about half."""
        return self._log_likelihood(_SHARED_IF_COPYING) - self._log_likelihood(_SHARED_IF_IDEA)

    def _log_likelihood(self, share_of_items: float) -> float:
        return float(np.logaddexp(np.log(share_of_items), np.log1p(-share_of_items) + self.against).sum())


def copy_group(sheets: Sheets, suspects: Ints, idea_applies: Mask, *, others_copied: bool) -> Ints:
    """The sheets that copy one source, or none.

    The `suspects` share wrong answers on the items marked in `idea_applies` (items,). Among the strongest
    holders of any idea, some sheets are alike throughout. So either most suspects must be copies, or the
    group must also share other wrong answers. Where `others_copied` from some other source, less evidence is
    needed.
    """
    nobody, largest = suspects[:0], _LARGEST_GROUP * len(sheets.choices)
    if len(suspects) > largest:
        return nobody
    # The suspects may be the copies of two sources, whose commonest answers are neither.
    starts = suspects, _closest_four(sheets, suspects[:_MOST_COMPARED])
    group = max((_fit_group(sheets, start) for start in starts), key=lambda group: group.evidence)
    if group.fidelity < _LEAST_FIDELITY or not 2 <= len(group.rows) <= largest:
        return nobody
    if group.evidence <= (_LEAST_FURTHER_EVIDENCE if others_copied else _LEAST_EVIDENCE):
        return nobody
    n_other_wrong = np.count_nonzero((group.source > 0) & ~idea_applies & (group.against < _SURELY_COPIED))
    if n_other_wrong >= _OTHER_WRONG_ANSWERS or _most_are_copies(sheets, suspects, group, ~idea_applies):
        return group.rows
    return nobody


def is_handful_alike(sheets: Sheets, suspects: Ints, idea_applies: Mask) -> bool:
    """Whether the `suspects` are few, and most have a fellow who also answers the other items as they do.

    That is no evidence of copying. But where others did copy, it leaves the two causes impossible to part.
    """
    if not 2 <= len(suspects) <= _LARGEST_HANDFUL:
        return False
    choices = sheets.choices[suspects][:, ~idea_applies]
    answered = choices >= 0
    n_same = ((choices[:, None] == choices) & answered).sum(axis=2)
    np.fill_diagonal(n_same, 0)
    agreement = n_same.max(axis=1) / np.maximum(answered.sum(axis=1), 1)
    return bool(np.median(agreement) >= _ALIKE)


def _closest_four(sheets: Sheets, suspects: Ints) -> Ints:
    """The suspect who shares most wrong answers with three others, and those three."""
    choices = sheets.choices[suspects]
    in_common = ((choices[:, None] == choices) & (choices > 0)).sum(axis=2)
    central = np.sort(in_common, axis=1)[:, -4:-1].sum(axis=1).argmax()
    return suspects[np.argsort(-in_common[central], kind="stable")[:4]]


def _nearest_sheets(sheets: Sheets, suspects: Ints) -> Ints:
    """The suspects, and the sheets that share most of their commonest answers. No other could be a copy."""
    shared = np.zeros(len(sheets.choices), dtype=np.float32)
    for everyone in sheets.by_item:
        theirs = everyone[suspects]
        commonest = np.bincount(theirs[theirs >= 0], minlength=1).argmax()
        shared += (everyone == commonest) * np.float32(1 if commonest else _WEIGHT_OF_KEY)
    n_kept = max(_FEWEST_FITTED, 2 * len(suspects))
    return np.union1d(suspects, np.argsort(-shared, kind="stable")[:n_kept])


def _chances_of_source(sheets: Sheets, source: Ints) -> Floats:
    """(items, nodes) the chance of giving the source's answer honestly."""
    return np.exp(sheets.log_curves[np.arange(len(source)), source]) + 1e-4


def _odds_of_copied(sheets: Sheets, source: Ints, fidelity: float) -> Floats:
    """(items, nodes) the odds that an answer equal to the source's was copied and not the person's own."""
    return fidelity / (1 - fidelity) / _chances_of_source(sheets, source)


def _fit_group(sheets: Sheets, suspects: Ints) -> _Group:
    """EM for a mixture of honest sheets and copies, whose source is their commonest answers."""
    near = _nearest_sheets(sheets, suspects)
    choices, posterior = sheets.choices[near], sheets.posterior[near]
    n_answered = np.count_nonzero(choices >= 0, axis=1)
    chance_copy, fidelity = np.isin(near, suspects) * 1.0, 0.7
    for _ in range(_EM_STEPS):
        likely = np.flatnonzero(chance_copy > 0.01)
        votes = [chance_copy[likely] @ (choices[likely] == c) for c in range(sheets.log_curves.shape[1])]
        source = np.argmax(votes, axis=0)
        share = (chance_copy.sum() + 0.5) / (len(sheets.choices) + 1)

        same, odds = (choices == source).astype(float), _odds_of_copied(sheets, source, fidelity)
        log_ratios = same @ np.log1p(odds) + n_answered[:, None] * np.log1p(-fidelity)
        copy_at_node = posterior * np.exp(log_ratios.clip(max=600)) * share
        copy_at_node /= copy_at_node.sum(axis=1, keepdims=True) + 1 - share
        chance_copy = copy_at_node.sum(axis=1)
        n_copied = ((same.T @ copy_at_node) * odds / (1 + odds)).sum()
        fidelity = float(np.clip(n_copied / (chance_copy @ n_answered + 1e-9), 0.3, 0.98))

    is_copy, odds = chance_copy > 0.5, _odds_of_copied(sheets, source, fidelity)
    rows, ability = near[is_copy], copy_at_node[is_copy] / chance_copy[is_copy, None]
    # An answer's likelihood were its item not copied, over that if it is, given the person's other answers.
    ratios = np.where(same[is_copy], ability @ (1 / (1 + odds)).T, 1) / (1 - fidelity)
    # A person's sittings together count once.
    weights = 1 / np.bincount(sheets.person)[sheets.person[rows]]
    against = weights @ (np.log(ratios) * (choices[is_copy] >= 0))
    # The source's answers were read off the copies, so the chance of each counts against copying.
    against -= np.log(_chances_of_source(sheets, source) @ np.exp(LOG_WEIGHTS))
    return _Group(rows, source, fidelity, against)


def _most_are_copies(sheets: Sheets, suspects: Ints, group: _Group, counted: Mask) -> bool:
    """Whether copying by most of the suspects explains their `counted` items as well as any ability."""
    choices = np.where(counted, sheets.choices[suspects], -1).astype(np.int8)
    honest = log_likelihoods(choices, sheets.log_curves)
    gains = (choices == group.source) @ np.log1p(_odds_of_copied(sheets, group.source, group.fidelity))
    gains += (choices >= 0).sum(axis=1, keepdims=True) * np.log1p(-group.fidelity)
    mixed = np.logaddexp(np.log(_SHARE_COPYING) + gains, np.log1p(-_SHARE_COPYING))
    as_copies = logsumexp(honest + mixed + LOG_WEIGHTS, axis=1).sum()
    populations = log_softmax(-((NODES - _HOLDERS_ABILITIES[:, None]) ** 2) / 2, axis=1)
    as_holders = logsumexp(honest + populations[:, None], axis=2).sum(axis=1).max()
    return bool(as_copies > as_holders - _ALLOWANCE)
