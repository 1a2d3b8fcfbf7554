"""Many copies of one sheet, told apart from many people who share an idea.

Both give the same wrong answers. But a copy follows its source on nearly every item, right answers included
and whatever the person's ability, while the holder of an idea answers by ability wherever the idea does not
apply. In the model, a copy repeats each answer of the source with a chance f, its *fidelity*, and otherwise
answers by ability t:

    P(answer | copy, t) = f [the answer is the source's] + (1 - f) P(answer | t)

The *suspects* are the sheets that share some set of wrong answers, whose cause is in question.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import log_softmax, logsumexp

from foilscope.arrays import Codes, Floats, Indices, Mask, Probabilities
from foilscope.core.quadrature import LOG_WEIGHTS, NODES, log_likelihoods
from foilscope.screening.sheets import Sheets

# The share of the items on which a group follows its source, if it copies and if it shares an idea instead.
_FOLLOWED_IF_COPYING = 0.95
_FOLLOWED_IF_IDEA = 0.5
# Copying needs this log Bayes factor between those two, which takes about fifteen telling items. Pupils who
# really share a rule reach 7 on a test of sixteen.
_LEAST_EVIDENCE = 9.0
# Once one group is known to have copied, copying is likelier beforehand, and another group needs only this.
_LEAST_FURTHER_EVIDENCE = 3.0
# Copies repeat at least this share of their source's answers. A looser group more likely shares an idea.
_LEAST_FIDELITY = 0.5
# They are at most this share of the sheets, for the same reason.
_LARGEST_GROUP = 0.25
# A group that copies this many wrong answers besides the idea's shares more than an idea and ability explain.
_OTHER_WRONG_ANSWERS = 6
# An answer counts for that if its log-likelihood ratio of being copied exceeds this.
_SURELY_COPIED = 2.0
# With fewer such answers, the suspects must be explained about as well by this share of them copying as by
# ability alone.
_SHARE_COPYING = 0.8
# Copying may fall short there by this log-likelihood, since ability gets the best of several means.
_ALLOWANCE = 2.5
# The mean abilities that the holders of a wrong idea may have.
_HOLDERS_ABILITIES = np.array([-2.0, -1.5, -1.0, -0.5, 0.0, 0.5])
# Up to this many suspects are a *handful*: too few for the mixture to judge, if their source is mostly right.
_LARGEST_HANDFUL = 15
# They are alike if they agree on this share of the items where their idea does not apply. Its holders agree
# on about half.
_ALIKE = 0.8

# EM starts from this fidelity, keeps it within these bounds, and has settled after so many steps.
_FIRST_FIDELITY = 0.7
_FIDELITY_BOUNDS = (0.3, 0.98)
_EM_STEPS = 6
# To save time, the mixture is fitted only to the sheets nearest to the suspects: this many, or twice as many
# as there are suspects.
_FEWEST_FITTED = 1000
# For that nearness, a shared right answer counts for this share of a wrong one.
_WEIGHT_OF_KEY = 0.25
# Only so many suspects are compared pair by pair for a second start, which bounds its cost.
_MOST_COMPARED = 60
# This is added to each answer's chance, so that a single rare answer cannot decide.
_LEAST_CHANCE = 1e-4


@dataclass(frozen=True)
class _Mixture:
    """A fitted group of copies.

    copies           the sheets that are more likely copies than not
    source           (items,) the answers that they copy
    fidelity         f
    log_odds_copied  (items,) the log-likelihood ratio for the group's following the source on each item
    """

    copies: Indices
    source: Codes
    fidelity: float
    log_odds_copied: Floats

    @property
    def evidence(self) -> float:
        """The log Bayes factor for following the source on nearly all items, against on about half."""
        return self._log_likelihood(_FOLLOWED_IF_COPYING) - self._log_likelihood(_FOLLOWED_IF_IDEA)

    def _log_likelihood(self, share_followed: float) -> float:
        """Return the sum over items of log(s + (1 - s) / ratio), for the share s of items followed."""
        if_not_followed = np.log1p(-share_followed) - self.log_odds_copied
        return float(np.logaddexp(np.log(share_followed), if_not_followed).sum())


def copy_group(sheets: Sheets, suspects: Indices, idea_applies: Mask, *, others_copied: bool) -> Indices:
    """Return the sheets that copy one source along with some of the suspects, or none.

    sheets         all the sheets
    suspects       positions among them
    idea_applies   (items,) the items of the wrong answers that the suspects share
    others_copied  whether a group has already been found to copy another source
    """
    nobody = suspects[:0]
    most_copies = _LARGEST_GROUP * len(sheets)
    if len(suspects) > most_copies:
        return nobody

    # The suspects may be the copies of two sources, whose commonest answers are neither.
    starts = (suspects, _closest_four(sheets, suspects[:_MOST_COMPARED]))
    mixture = max((_fit_mixture(sheets, start) for start in starts), key=lambda fit: fit.evidence)
    if mixture.fidelity < _LEAST_FIDELITY or not 2 <= len(mixture.copies) <= most_copies:
        return nobody
    if mixture.evidence <= (_LEAST_FURTHER_EVIDENCE if others_copied else _LEAST_EVIDENCE):
        return nobody

    # Among the strongest holders of any idea, some sheets are alike throughout. So the group must also share
    # other wrong answers, or else take in most of the suspects.
    is_other_wrong = (mixture.source > 0) & ~idea_applies
    n_other_wrong = np.count_nonzero(is_other_wrong & (mixture.log_odds_copied > _SURELY_COPIED))
    if n_other_wrong >= _OTHER_WRONG_ANSWERS or _most_are_copies(sheets, suspects, mixture, ~idea_applies):
        return mixture.copies
    return nobody


def is_handful_alike(sheets: Sheets, suspects: Indices, idea_applies: Mask) -> bool:
    """Whether the suspects are few, and most have a fellow who also answers the other items as they do.

    That is no evidence of copying. But where others did copy, it leaves the two causes impossible to part.
    The arguments `sheets`, `suspects` and `idea_applies` are those of `copy_group`.
    """
    if not 2 <= len(suspects) <= _LARGEST_HANDFUL:
        return False
    choices = sheets.choices[suspects][:, ~idea_applies]
    answered = choices >= 0
    n_same = ((choices[:, None] == choices) & answered).sum(axis=2)
    np.fill_diagonal(n_same, 0)
    agreement = n_same.max(axis=1) / np.maximum(answered.sum(axis=1), 1)
    return bool(np.median(agreement) >= _ALIKE)


def _closest_four(sheets: Sheets, suspects: Indices) -> Indices:
    """Return the suspect who shares most wrong answers with three others, and those three."""
    choices = sheets.choices[suspects]
    n_shared = ((choices[:, None] == choices) & (choices > 0)).sum(axis=2)
    # Each row's largest entry is the sheet's likeness to itself.
    with_closest_three = np.sort(n_shared, axis=1)[:, -4:-1].sum(axis=1)
    central = with_closest_three.argmax()
    return suspects[np.argsort(-n_shared[central], kind="stable")[:4]]


def _fit_mixture(sheets: Sheets, start: Indices) -> _Mixture:
    """Fit a mixture of honest sheets and copies by EM, beginning with the sheets of `start` as the copies.

    E step: a sheet's likelihood ratio at node t is the product over its answers of (1 - f)(1 + odds(t)
    [same]), where odds(t) = f / ((1 - f) P(source's answer | t)). M step: the source is the copies' commonest
    answers, and f is the expected share of their answers that were copied.
    """
    rows = _nearest_sheets(sheets, start)
    choices = sheets.choices[rows]
    posterior = sheets.posterior[rows]
    n_answered = np.count_nonzero(choices >= 0, axis=1)

    chance_copy = np.isin(rows, start).astype(float)
    fidelity = _FIRST_FIDELITY
    for _ in range(_EM_STEPS):
        source = _commonest_answers(choices, chance_copy, n_options=sheets.log_curves.shape[1])
        share_copies = (chance_copy.sum() + 0.5) / (len(sheets) + 1)

        is_same = (choices == source).astype(float)
        odds = _odds_of_copied(sheets, source, fidelity)
        log_ratios = is_same @ np.log1p(odds) + n_answered[:, None] * np.log1p(-fidelity)
        # The joint posterior of being a copy and of the node, as (sheets, nodes). The clip prevents overflow.
        copy_at_node = posterior * np.exp(log_ratios.clip(max=600)) * share_copies
        copy_at_node /= copy_at_node.sum(axis=1, keepdims=True) + 1 - share_copies
        chance_copy = copy_at_node.sum(axis=1)

        n_same = is_same.T @ copy_at_node
        n_copied = (n_same * odds / (1 + odds)).sum()
        n_answers = chance_copy @ n_answered + 1e-9
        fidelity = float(np.clip(n_copied / n_answers, *_FIDELITY_BOUNDS))

    is_copy = chance_copy > 0.5
    ability = copy_at_node[is_copy] / chance_copy[is_copy, None]
    log_odds = _log_odds_copied(sheets, rows[is_copy], ability, source, fidelity)
    return _Mixture(rows[is_copy], source, fidelity, log_odds)


def _nearest_sheets(sheets: Sheets, suspects: Indices) -> Indices:
    """Return the suspects, and the sheets that share most of their commonest answers."""
    nearness = np.zeros(len(sheets), dtype=np.float32)
    for answers in sheets.by_item:
        of_suspects = answers[suspects]
        commonest = np.bincount(of_suspects[of_suspects >= 0], minlength=1).argmax()
        weight = np.float32(_WEIGHT_OF_KEY if commonest == 0 else 1)
        nearness += (answers == commonest) * weight
    n_kept = max(_FEWEST_FITTED, 2 * len(suspects))
    return np.union1d(suspects, np.argsort(-nearness, kind="stable")[:n_kept])


def _commonest_answers(choices: Codes, weights: Probabilities, n_options: int) -> Codes:
    """Return each item's commonest answer among `choices` (sheets, items), with these `weights` (sheets,)."""
    # Nearly all sheets have next to no weight, and leaving them out saves time.
    voters = np.flatnonzero(weights > 0.01)
    votes = [weights[voters] @ (choices[voters] == option) for option in range(n_options)]
    return np.argmax(votes, axis=0).astype(np.int8)


def _chances_of_source(sheets: Sheets, source: Codes) -> Probabilities:
    """Return the chance of giving the source's answer honestly, as (items, nodes)."""
    items = np.arange(len(source))
    return np.exp(sheets.log_curves[items, source]) + _LEAST_CHANCE


def _odds_of_copied(sheets: Sheets, source: Codes, fidelity: float) -> Floats:
    """Return the odds that a copy's answer, if it is the source's, was copied; as (items, nodes)."""
    return fidelity / (1 - fidelity) / _chances_of_source(sheets, source)


def _log_odds_copied(
    sheets: Sheets, copies: Indices, ability: Probabilities, source: Codes, fidelity: float
) -> Floats:
    """Return the log-likelihood ratio that the `copies` follow the source on each item, as (items,).

    Given a copy's other answers, an answer's likelihood without copying, over that with it, is the mean of
    1 / ((1 - f)(1 + odds(t) [same])) over the copy's `ability` (copies, nodes).
    """
    choices = sheets.choices[copies]
    odds = _odds_of_copied(sheets, source, fidelity)
    if_same = ability @ (1 / (1 + odds)).T
    inverse_ratios = np.where(choices == source, if_same, 1) / (1 - fidelity)
    log_ratios = -np.log(inverse_ratios) * (choices >= 0)

    # A person's sittings together count once.
    weights = 1 / np.bincount(sheets.person)[sheets.person[copies]]
    # The source's answers were read off the copies, so the chance of each counts against copying.
    log_chance_of_source = np.log(_chances_of_source(sheets, source) @ np.exp(LOG_WEIGHTS))
    return weights @ log_ratios + log_chance_of_source


def _most_are_copies(sheets: Sheets, suspects: Indices, mixture: _Mixture, counted: Mask) -> bool:
    """Whether copying by most of the suspects explains their `counted` items (items,) as well as ability.

    As copies, they have a standard normal ability, and each copies with the chance _SHARE_COPYING. As holders
    of an idea, they have a normal ability about whichever of _HOLDERS_ABILITIES fits them best.
    """
    choices = np.where(counted, sheets.choices[suspects], -1).astype(np.int8)
    n_answered = (choices >= 0).sum(axis=1, keepdims=True)
    if_honest = log_likelihoods(choices, sheets.log_curves)

    odds = _odds_of_copied(sheets, mixture.source, mixture.fidelity)
    log_ratios = (choices == mixture.source) @ np.log1p(odds) + n_answered * np.log1p(-mixture.fidelity)
    mixed = np.logaddexp(np.log(_SHARE_COPYING) + log_ratios, np.log1p(-_SHARE_COPYING))
    as_copies = logsumexp(if_honest + mixed + LOG_WEIGHTS, axis=1).sum()

    log_priors = log_softmax(-((NODES - _HOLDERS_ABILITIES[:, None]) ** 2) / 2, axis=1)
    by_mean_ability = logsumexp(if_honest + log_priors[:, None], axis=2).sum(axis=1)
    return bool(as_copies > by_mean_ability.max() - _ALLOWANCE)
