"""Answers that belong to another version of the test than the one that they were graded by.

People are a mixture of those who sat the keyed version, blind guessers, and those who sat one of a few other
versions, each with an unknown key. On every version, the chance of giving its key is
logistic(slope * theta + level). A latent class that the data call for may still be a shared misconception, a
ring of copiers or a liking for one letter. But a shuffled key is a random answer sheet, and those are not, so
the class counts as a version only if its key is likelier as a random sheet than as any of them.

Where a column names the versions, `form_slips` checks the map between them.
"""

from dataclasses import dataclass, replace
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
from scipy.special import expit, log_softmax, logsumexp, xlogy

from foilscope.arrays import Floats, Ints, Mask
from foilscope.core.layout import Layout, person_blocks
from foilscope.notes import Note
from foilscope.responses import Missing, Responses
from foilscope.screening.form_slips import Slip, find_slips

# The part of a large test that is searched. A version shows plainly on far fewer people and items.
_MOST_PEOPLE = 2_000
_MOST_ITEMS = 100
# With fewer items or people than these, a random sheet cannot be told from a student's.
_FEWEST_ITEMS = 8
_FEWEST_ON_A_VERSION = 4
# Items with more options than a bubble sheet has are typed or select-all, and nobody shuffles them.
_MOST_OPTIONS = 10

# The mixture: its most versions beside the keyed one, its grid of standard normal abilities, the slope of
# every key, which is that of a typical item, and the prior variance of an item's level.
_MOST_OTHER_VERSIONS = 4
_ABILITIES = np.linspace(-3, 3, 13)
_LOG_DENSITY = log_softmax(-(_ABILITIES**2) / 2)
_SLOPE = 1.2
_LEVEL_VARIANCE = 4.0
# EM starts with this share of guessers, and with each of these shares of the lowest scorers on a new version.
_START_GUESSERS = 0.02
_START_SHARES = (0.12, 0.5)
_MOST_STEPS = 40
# A version must make the answers this many nats likelier: odds of 3,000 to 1.
_LEAST_EVIDENCE = 8.0

# Copiers follow their source far more closely than a class follows its key. A class is a ring of them if the
# share of it that is this many SD above the mean exceeds the keyed version's by this much.
_TOP = 2.0
_RING_EXCESS = 0.2
# The prior odds, against a version, that a class follows a student's sheet, a wrong rule on some items, a
# wrong answer on every item, or one letter.
_ODDS_AGAINST = np.array([2.0, 1.0, 0.1, 0.3])
# People who share a sheet are mostly few. For a class of this size, the odds against a version are doubled.
_SMALL_CLASS = 20
# An option that takes this share of its item's errors may be that of a widely held wrong rule.
_RULE_SHARE = 0.75
# How nearly the holders of a wrong rule choose the key whenever they do not follow the rule.
_FALL_BACK = 0.7


@dataclass(frozen=True)
class Versions:
    """What was found.

    elsewhere  (persons,) the probability of having sat a version that the key is not for
    slips      those in the form map
    """

    elsewhere: Floats
    slips: list[Slip]
    notes: tuple[Note, ...]

    def usable(self, responses: Responses) -> Responses:
        """With the answers to some other question marked as not shown; the same object if there are none."""
        if not self.notes:
            return responses
        codes = responses.codes.copy()
        codes[self.elsewhere > 0.5] = Missing.NOT_SHOWN
        for slip in self.slips:
            codes[np.ix_(slip.rows, slip.places)] = Missing.NOT_SHOWN
        return replace(responses, codes=codes, marks=None)

    def table(self, responses: Responses) -> pd.DataFrame:
        """A row for each person who probably sat another version."""
        rows = np.flatnonzero(self.elsewhere > 0.5)
        scores = responses.take(rows).sum_scores
        columns = {"sum_score": scores, "probability": self.elsewhere[rows]}
        return pd.DataFrame({"person": responses.persons[rows], **columns})


# The search for misconceptions and the checks of items both ask about the same responses.
_CHECKED: WeakKeyDictionary[Responses, Versions] = WeakKeyDictionary()


def check_versions(responses: Responses) -> Versions:
    """Look for people on a version that no column names, and for slips between the versions that one does."""
    if responses not in _CHECKED:
        _CHECKED[responses] = _check(responses)
    return _CHECKED[responses]


def _check(responses: Responses) -> Versions:
    places = [
        place
        for place, item in enumerate(responses.items)
        if item.key and not item.pooled and len(item.key) < len(item.options) <= _MOST_OPTIONS
    ]
    elsewhere = _other_version_probabilities(responses, places)
    if (elsewhere > 0.5).sum() >= _FEWEST_ON_A_VERSION:
        return Versions(elsewhere, [], (_other_version_note(responses, elsewhere > 0.5),))
    slips = list(find_slips(responses, places))
    notes = tuple(Note("form_map_slip", slip.message) for slip in slips)
    return Versions(np.zeros(responses.n_persons), slips, notes)


def _other_version_note(responses: Responses, elsewhere: Mask) -> Note:
    others = responses.answered & ~elsewhere
    return Note(
        "other_version",
        f"{elsewhere.sum():,} of {responses.answered.sum():,} people seem to have sat another version of the "
        "test, with its items or options in another order. They agree with each other on answers that have "
        f"nothing to do with the key, and got {responses.sum_scores[elsewhere].mean():.1f} right where the "
        f"others got {responses.sum_scores[others].mean():.1f}. Their scores are wrong until each version "
        "has its own key or a form map. The table other_version lists them, and the items were checked "
        "without them.",
    )


@dataclass(frozen=True)
class _Mixture:
    """Classes run: guessers, the keyed version, then the other versions.

    shares  (classes,)
    logs    (classes, rows, abilities) each option's log-probability
    keys    (other versions, rows) the probability that each option is the key there
    """

    shares: Floats
    logs: Floats
    keys: Floats

    def posterior(self, chosen: Floats) -> tuple[Floats, float]:
        """(persons, classes, abilities) from one-hot answers (persons, rows); and their log-likelihood."""
        n_classes, n_rows, n_abilities = self.logs.shape
        table = self.logs.swapaxes(0, 1).reshape(n_rows, -1).astype(np.float32)
        joint = chosen @ table + (np.log(self.shares)[:, None] + _LOG_DENSITY).ravel()
        peaks = joint.max(axis=1, keepdims=True)
        weights = np.exp(np.maximum(joint - peaks, -40))
        totals = weights.sum(axis=1, keepdims=True)
        return (weights / totals).reshape(-1, n_classes, n_abilities), float((peaks + np.log(totals)).sum())


def _other_version_probabilities(responses: Responses, places: list[int]) -> Floats:
    """(persons,) the probability of having sat another version, judged by the items at these places."""
    nobody = np.zeros(responses.n_persons)
    if len(places) < _FEWEST_ITEMS or responses.answered.sum() < 3 * _FEWEST_ON_A_VERSION:
        return nobody
    rows = np.random.default_rng(0).permutation(np.flatnonzero(responses.answered))[:_MOST_PEOPLE]
    # A repeated sheet is no further evidence.
    sample = np.unique(responses.codes[rows], axis=0)
    most_answered = np.argsort(-(sample[:, places] >= 0).sum(axis=0), kind="stable")[:_MOST_ITEMS]
    places = np.sort(np.array(places)[most_answered]).tolist()
    layout = Layout(tuple(responses.items[place] for place in places), blank_option=False)
    chosen = _one_hot(layout, sample[:, places])

    mixture, posterior = _fit_classes(layout, chosen)
    # These arrays run over the classes: guessers, the keyed version, then the others.
    sizes = posterior.sum(axis=(0, 2))
    at_the_top = posterior.sum(axis=0) @ (_ABILITIES >= _TOP) / np.maximum(sizes, 1e-9)
    is_ring = at_the_top > at_the_top[1] + _RING_EXCESS
    class_counts = posterior.sum(axis=2).T @ chosen
    is_version = np.zeros(len(sizes), dtype=bool)
    for other, key in enumerate(mixture.keys, start=2):
        if sizes[other] >= _FEWEST_ON_A_VERSION and not is_ring[other]:
            is_version[other] = _is_shuffled(layout, key, class_counts[other], mixture.logs[1], sizes[other])

    # With next to nobody on the keyed version, the key is at fault and not the people.
    keyed_right = class_counts[1] @ (layout.points - _chances(layout)) / len(places)
    if not is_version.any() or keyed_right < _FEWEST_ON_A_VERSION / 4:
        return nobody
    elsewhere = np.empty(responses.n_persons)
    for block in person_blocks(responses.codes):
        posterior, _ = mixture.posterior(_one_hot(layout, responses.codes[block][:, places]))
        elsewhere[block] = posterior.sum(axis=2) @ is_version
    return elsewhere * responses.answered


def _one_hot(layout: Layout, codes: Ints) -> Floats:
    """(persons, rows): 1 for each option that a person chose."""
    positions = np.arange(layout.n_rows) - layout.starts[layout.item_of]
    return (codes[:, layout.item_of] == positions).astype(np.float32)


def _chances(layout: Layout) -> Floats:
    """(rows,) the chance that a blind guess on the row's item is right."""
    return (layout.item_sums(layout.points) / layout.n_options)[layout.item_of]


def _fit_classes(layout: Layout, chosen: Floats) -> tuple[_Mixture, Floats]:
    """Add versions for as long as each raises the evidence by enough.

    `chosen` is the one-hot answers (persons, rows). Returns the mixture and its posterior.
    """
    first_shares = np.array([_START_GUESSERS, 1 - _START_GUESSERS])
    start = np.tile(np.outer(first_shares, np.exp(_LOG_DENSITY)), (len(chosen), 1, 1))
    mixture, posterior, evidence = _em(layout, chosen, start)
    scores = chosen @ layout.points / np.maximum(chosen.sum(axis=1), 1)
    for _ in range(_MOST_OTHER_VERSIONS):
        unplaced = posterior[:, :2].sum(axis=(1, 2)) > 0.5
        if unplaced.sum() < 2 * _FEWEST_ON_A_VERSION:
            break
        fits = []
        for share in _START_SHARES:
            moved = (unplaced & (scores <= np.quantile(scores[unplaced], share)))[:, None, None]
            start = np.concatenate([posterior * ~moved, moved * np.exp(_LOG_DENSITY)], axis=1)
            fits.append(_em(layout, chosen, start))
        best = max(fits, key=lambda fit: fit[2])
        if best[2] < evidence + _LEAST_EVIDENCE:
            break
        mixture, posterior, evidence = best
    return mixture, posterior


def _em(layout: Layout, chosen: Floats, posterior: Floats) -> tuple[_Mixture, Floats, float]:
    """From a first posterior. The evidence is a lower bound, with the unknown keys integrated out."""
    levels: Floats = np.zeros(len(layout.items))
    evidence = -np.inf
    for _ in range(_MOST_STEPS):
        counts = chosen.T @ posterior.reshape(len(chosen), -1).astype(np.float32)
        counts = counts.reshape(layout.n_rows, -1, len(_ABILITIES)).swapaxes(0, 1).astype(float)
        levels, keyed = _keyed_version(layout, counts[1], levels)
        keys, others = _other_versions(layout, counts[2:], float(np.median(levels)))
        guessing = np.broadcast_to(-np.log(layout.n_options)[layout.item_of, None], keyed.shape)
        sizes = posterior.sum(axis=(0, 2)) + 0.5
        mixture = _Mixture(sizes / sizes.sum(), np.array([guessing, keyed, *others]), keys)

        posterior, log_likelihood = mixture.posterior(chosen)
        divergence = xlogy(keys, keys * layout.n_options[layout.item_of]).sum()
        last, evidence = evidence, log_likelihood - divergence
        if abs(evidence - last) < 0.1 + 1e-4 * len(chosen):
            break
    return mixture, posterior, evidence


def _keyed_version(layout: Layout, counts: Floats, levels: Floats) -> tuple[Floats, Floats]:
    """From expected counts (rows, abilities): a Newton step on each item's level, and the new log-curves."""
    is_key = layout.points > 0
    answers, right = layout.item_sums(counts), layout.item_sums(counts.sum(axis=1) * is_key)
    curves = expit(_SLOPE * _ABILITIES + levels[:, None])
    gradient = right - (answers * curves).sum(axis=1) - levels / _LEVEL_VARIANCE
    information = (answers * curves * (1 - curves)).sum(axis=1) + 1 / _LEVEL_VARIANCE
    levels = levels + np.clip(gradient / information, -1, 1)

    curves = expit(_SLOPE * _ABILITIES + levels[:, None])[layout.item_of]
    popularity = counts.sum(axis=1) + 1
    among_keys = layout.item_sums(popularity * is_key)[layout.item_of]
    among_wrong = layout.item_sums(popularity * ~is_key)[layout.item_of]
    shares = popularity / np.where(is_key, among_keys, among_wrong)
    return levels, np.log(shares[:, None] * np.where(is_key[:, None], curves, 1 - curves))


def _other_versions(layout: Layout, counts: Floats, level: float) -> tuple[Floats, Floats]:
    """The keys' posteriors (versions, rows) and expected log-curves, from (versions, rows, abilities).

    Nothing is fitted but the key: all items are as hard as the keyed version's median item, and the wrong
    options are equally popular.
    """
    curve = expit(_SLOPE * _ABILITIES + level)
    if_key = np.log(curve)
    if_wrong = np.log((1 - curve) / (layout.n_options[layout.item_of, None] - 1))
    # Nobody shuns a key, however weak they are.
    if_key = np.maximum(if_key, -np.log(layout.n_options[layout.item_of, None]))
    if_wrong = np.minimum(if_wrong, if_key)
    keys = layout.softmax((counts * (if_key - if_wrong)).sum(axis=2).T)[0].T
    return keys, if_wrong + keys[:, :, None] * (if_key - if_wrong)


def _is_shuffled(layout: Layout, key: Floats, counts: Floats, keyed_logs: Floats, size: float) -> bool:
    """Whether a class's key is likelier as a random sheet than as anything else that people share.

    `key` and the class's `counts` are (rows,). `keyed_logs` (rows, abilities) is the keyed version's model.
    """

    def log_ratios(sheets: Floats) -> Floats:
        """The key's likelihood under each case of `sheets` (rows, cases), over a random sheet's."""
        return np.log(layout.item_sums(key[:, None] * sheets) * layout.n_options[:, None]).sum(axis=0)

    def favouring(favoured: Floats, shares: Floats) -> Floats:
        """(rows, shares): sheets that give a favoured option on these shares of the items."""
        n_favoured = layout.item_sums(favoured)[layout.item_of, None]
        n_others = layout.n_options[layout.item_of, None] - n_favoured
        rest = np.where(n_favoured > 0, 1 - shares, 1) / n_others
        return np.where(favoured[:, None] > 0, shares / np.maximum(n_favoured, 1), rest)

    # A sheet that a student could hand in: the source of copies, or a holder of common misconceptions.
    students = (np.exp(keyed_logs), _without_common_rules(layout, np.exp(keyed_logs)))
    as_a_student = max(logsumexp(log_ratios(curves) + _LOG_DENSITY) for curves in students)
    # The right answers, but for a wrong rule on some of the items.
    kept = np.linspace(0.1, 0.95, 10)
    as_a_rule = logsumexp(log_ratios(favouring(layout.points, kept)), b=1 / len(kept))
    as_a_rule += _falls_back_on_the_key(layout, key, counts)
    # A wrong answer to every item, and one letter on most.
    as_all_wrong = log_ratios(favouring(layout.points, np.array([0.01])))[0]
    positions = np.arange(layout.n_rows) - layout.starts[layout.item_of]
    mostly = np.linspace(0.65, 0.95, 4)
    habits = [log_ratios(favouring(1.0 * (positions == letter), mostly)) for letter in np.unique(positions)]
    as_one_letter = logsumexp(habits, b=1 / np.size(habits))

    odds = _ODDS_AGAINST * (1 + _SMALL_CLASS / size)
    return bool(logsumexp([as_a_student, as_a_rule, as_all_wrong, as_one_letter], b=odds) < 0)


def _without_common_rules(layout: Layout, curves: Floats) -> Floats:
    """The `curves` (rows, abilities) of a student who does not hold the wrong rules that most others do.

    An option that takes most of its item's errors is made as popular as the average of the other distractors.
    """
    errors = curves * layout.is_wrong[:, None]
    all_errors = layout.item_sums(errors)[layout.item_of]
    n_others = layout.item_sums(1.0 * layout.is_wrong)[layout.item_of, None] - 1
    is_rule = (errors > _RULE_SHARE * all_errors) & (n_others > 0)
    freed = np.where(is_rule, (all_errors - errors) / np.maximum(n_others, 1), curves)
    return freed / layout.item_sums(freed)[layout.item_of]


def _falls_back_on_the_key(layout: Layout, key: Floats, counts: Floats) -> float:
    """The log likelihood ratio that a class's second choice is the given key, as a wrong rule's holders' is.

    On another version the given key is any of the other options. So z, the excess of its count over theirs,
    summed over items and divided by its permutation SD, is standard normal. If it were always the one
    other choice, z would be the root of the summed numbers of options less two. A rule gives a part of that.
    """
    others = key < 0.5
    n_others = np.maximum(layout.item_sums(1.0 * others), 1)
    excess = others * (counts - (layout.item_sums(counts * others) / n_others)[layout.item_of])
    differs = layout.item_sums(layout.points * others) > 0
    variance = differs @ (layout.item_sums(excess**2) / n_others)
    z = layout.points @ excess / np.sqrt(variance + 1e-9)
    expected = _FALL_BACK * np.sqrt(differs @ (n_others - 1))
    return float(z * expected - expected**2 / 2)
