"""Many copies of one sheet, told apart from many people who share an idea.

Both give the same wrong answers. But a copy follows its source on nearly every item, right answers included
and whatever the person's ability, while the holder of an idea answers by ability wherever the idea does not
apply. In the model, a copy repeats each answer of the source with some fidelity, and is otherwise answered by
ability.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import log_softmax, logsumexp

from foilscope.arrays import Floats, Ints, Mask
from foilscope.core.quadrature import LOG_WEIGHTS, NODES, log_likelihoods
from foilscope.screening.sheets import Sheets

# The share of the items on which a crowd follows its source, if it copies and if it shares an idea instead.
_SHARED_IF_COPYING, _SHARED_IF_IDEA = 0.95, 0.5
# Copying needs this log Bayes factor, which takes about fifteen telling items. On fewer, people who share an
# idea hand in the same sheet.
_LEAST_EVIDENCE = 9.0
# A crowd copies at least half of the answers, and is at most a quarter of the sample.
_LEAST_FIDELITY, _LARGEST_CROWD = 0.5, 0.25
# So many wrong answers shared besides the idea's are more than the idea and ability can account for.
_OTHER_WRONG_ANSWERS = 6
# The mean abilities that the holders of a wrong idea may have.
_HOLDERS_ABILITIES = np.array([-2.0, -1.5, -1.0, -0.5, 0.0, 0.5])
_EM_STEPS, _MOST_COMPARED = 6, 60


@dataclass(frozen=True)
class _Crowd:
    """The copies' rows; and (items,) the source's answers and the log odds `against` each being copied."""

    rows: Ints
    source: Ints
    fidelity: float
    against: Floats

    @property
    def evidence(self) -> float:
        """The log Bayes factor for following the source on nearly all items, against on about half."""
        copying, idea = (
            np.logaddexp(np.log(shared), np.log1p(-shared) + self.against).sum()
            for shared in (_SHARED_IF_COPYING, _SHARED_IF_IDEA)
        )
        return copying - idea


def crowd_of_copies(sheets: Sheets, suspects: Ints, idea_applies: Mask, *, others_copied: bool) -> Ints:
    """The sheets that copy one source, or none.

    The `suspects` share wrong answers on the items marked in `idea_applies` (items,). Among the strongest
    holders of any idea, some sheets are alike throughout. So either most suspects must be copies, or the
    crowd must also share other wrong answers. Where `others_copied` from some other source, less evidence is
    needed.
    """
    if len(suspects) > _LARGEST_CROWD * len(sheets.choices):
        return suspects[:0]
    # The suspects may be the copies of two sources, whose commonest answers are neither.
    wrong = np.where(
        sheets.choices[suspects[:_MOST_COMPARED]] > 0, sheets.choices[suspects[:_MOST_COMPARED]], np.nan
    )
    in_common = (wrong[:, None] == wrong).sum(axis=2)
    central = np.sort(in_common, axis=1)[:, -4:-1].sum(axis=1).argmax()
    starts = suspects, suspects[np.argsort(-in_common[central], kind="stable")[:4]]
    crowd = max((_fit_crowd(sheets, start) for start in starts), key=lambda crowd: crowd.evidence)
    is_plausible = crowd.fidelity >= _LEAST_FIDELITY and 2 <= len(crowd.rows) <= _LARGEST_CROWD * len(
        sheets.choices
    )
    if is_plausible and crowd.evidence > _LEAST_EVIDENCE / (3 if others_copied else 1):
        n_other_wrong = np.count_nonzero((crowd.source > 0) & ~idea_applies & (crowd.against < -2))
        if n_other_wrong >= _OTHER_WRONG_ANSWERS or _are_copies(sheets, suspects, crowd, ~idea_applies):
            return crowd.rows
    return crowd.rows[:0]


def _odds_of_copied(sheets: Sheets, source: Ints, fidelity: float) -> Floats:
    """(items, nodes): the odds that an answer equal to the source's was copied and not the person's own."""
    chances = np.exp(sheets.log_curves[np.arange(len(source)), source]) + 1e-4
    return fidelity / (1 - fidelity) / chances


def _fit_crowd(sheets: Sheets, suspects: Ints) -> _Crowd:
    """EM for a mixture of copies and honest sheets. The source is the crowd's commonest answers."""
    n_sheets, answered = len(sheets.choices), sheets.choices >= 0
    n_answered, in_crowd, fidelity = answered.sum(axis=1), np.isin(np.arange(n_sheets), suspects) * 1.0, 0.7
    for _ in range(_EM_STEPS):
        likely = np.flatnonzero(in_crowd > 0.01)
        votes = [in_crowd[likely] @ (sheets.choices[likely] == c) for c in range(sheets.log_curves.shape[1])]
        source = np.argmax(votes, axis=0)
        same, odds = (sheets.choices == source).astype(float), _odds_of_copied(sheets, source, fidelity)
        log_ratios = same @ np.log1p(odds) + n_answered[:, None] * np.log1p(-fidelity)
        share = (in_crowd.sum() + 0.5) / (n_sheets + 1)
        as_copy = sheets.posterior * np.exp(log_ratios.clip(max=600)) * share
        as_copy /= as_copy.sum(axis=1, keepdims=True) + 1 - share
        in_crowd = as_copy.sum(axis=1)
        n_copied = ((same.T @ as_copy) * odds / (1 + odds)).sum()
        fidelity = float(np.clip(n_copied / (in_crowd @ n_answered + 1e-9), 0.3, 0.98))

    rows, odds = np.flatnonzero(in_crowd > 0.5), _odds_of_copied(sheets, source, fidelity)
    ability = as_copy[rows] / in_crowd[rows, None]
    # An answer's likelihood were its item not copied, over that if it is, given the person's other answers.
    ratios = np.where(same[rows], ability @ (1 / (1 + odds)).T, 1) / (1 - fidelity)
    # The source's answers were read off the crowd, so each pays its own chance.
    price = -np.log(fidelity / (1 - fidelity) / odds @ np.exp(LOG_WEIGHTS))
    # A person's sittings together count once.
    once = 1 / np.bincount(sheets.person)[sheets.person[rows]]
    return _Crowd(rows, source, fidelity, once @ (np.log(ratios) * answered[rows]) + price)


def _are_copies(sheets: Sheets, suspects: Ints, crowd: _Crowd, counted: Mask) -> bool:
    """Whether copying by most of the suspects explains their `counted` items as well as any ability."""
    choices = np.where(counted, sheets.choices[suspects], -1).astype(np.int8)
    honest = log_likelihoods(choices, sheets.log_curves)
    gains = (choices == crowd.source) @ np.log1p(_odds_of_copied(sheets, crowd.source, crowd.fidelity))
    gains += (choices >= 0).sum(axis=1, keepdims=True) * np.log1p(-crowd.fidelity)
    mostly = np.logaddexp(np.log(0.8) + gains, np.log(0.2))
    as_copies = logsumexp(honest + mostly + LOG_WEIGHTS, axis=1).sum()
    populations = log_softmax(-((NODES - _HOLDERS_ABILITIES[:, None]) ** 2) / 2, axis=1)
    as_holders = logsumexp(honest + populations[:, None], axis=2).sum(axis=1).max()
    return bool(as_copies - as_holders > -2.5)
