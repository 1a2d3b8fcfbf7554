"""Answers that belong to another version of the test than the one that they were graded by.

Other versions. People are a mixture of those who sat the keyed version, blind guessers, and those who sat
one of a few other versions, each with an unknown key. On every version, the chance of giving its key is
logistic(slope * theta + level). A class that the data call for may still be a shared misconception, a ring
of copiers or a liking for one letter. But a shuffled key is a random answer sheet, and those are not, so the
class counts as a version only if its key is likelier as a random sheet than as any of them.

Slips in a form map. Where a column names the versions, an item's answers on one version should look like
its answers on the others. A slip makes them look like another item's, or like its own with two options
exchanged.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
from scipy.special import expit, gammaln, logsumexp, softmax, xlogy

from foilscope.arrays import Floats, Ints, Mask
from foilscope.core.layout import Layout, person_blocks
from foilscope.notes import Note, listing
from foilscope.responses import Item, Missing, Responses

# A version shows on few people and items, so a part of a large test is enough to find its key.
_MOST_PEOPLE = 2_000
_MOST_ITEMS = 100
_FEWEST_ITEMS = 8
# Items with more options than a bubble sheet has are typed or select-all, and nobody shuffles them.
_MOST_OPTIONS = 10
_FEWEST_ON_A_VERSION = 4
_MOST_OTHER_VERSIONS = 4
_ABILITIES = np.linspace(-3, 3, 13)
_LOG_DENSITY = np.log(softmax(-(_ABILITIES**2) / 2))
_SLOPE = 1.2
# EM starts with each of these shares of the lowest scorers on the new version.
_START_SHARES = (0.12, 0.5)
_MOST_STEPS = 40
# A version must make the answers this many nats likelier: odds of 3,000 to 1.
_LEAST_EVIDENCE = 8.0
# Copiers follow their source far more closely than a class follows its key. A class is a ring of them if the
# share of it that is this many SD above the mean exceeds the keyed version's by this much.
_TOP = 2.0
_RING_EXCESS = 0.2
# The prior odds against a version of a class that follows: a student's sheet, a wrong rule on some items, a
# wrong answer on every item, and one letter.
_ODDS_AGAINST = np.array([2.0, 1.0, 0.1, 0.3])
# People who share a sheet are mostly few. For a class of this size, the odds against a version are doubled.
_SMALL_CLASS = 20
# An option that takes this share of its item's errors may be that of a widely held wrong rule.
_RULE_SHARE = 0.75
# How nearly the holders of a wrong rule choose the key whenever they do not follow the rule.
_FALL_BACK = 0.7

# Versions are compared within this many bands of score, so that one may have had abler people.
_BANDS = 3
# Counts are scaled down to this many people. With more, the order of the items would show as a difference.
_MOST_COMPARED = 300
# The prior odds against an item's being misplaced. A slip always takes two things, items or options.
_ODDS_AGAINST_A_SLIP = 20
# Beyond this many, forms are booklets or a bank's draws, and too thin to compare.
_MOST_FORMS = 30


@dataclass(frozen=True)
class Versions:
    """What was found.

    elsewhere  (persons,) the probability of having sat a version that the key is not for
    slips      for each slip in the form map, the rows and the items that it touches
    """

    elsewhere: Floats
    slips: list[tuple[Ints, Ints]]
    notes: tuple[Note, ...]

    def usable(self, responses: Responses) -> Responses:
        """With the answers to some other question marked as not shown; the same object if there are none."""
        if not self.notes:
            return responses
        codes = responses.codes.copy()
        codes[self.elsewhere > 0.5] = Missing.NOT_SHOWN
        for rows, places in self.slips:
            codes[np.ix_(rows, places)] = Missing.NOT_SHOWN
        return replace(responses, codes=codes, marks=None)

    def table(self, responses: Responses) -> pd.DataFrame:
        """A row for each person who probably sat another version."""
        rows = np.flatnonzero(self.elsewhere > 0.5)
        columns = {"sum_score": responses.sum_scores[rows], "probability": self.elsewhere[rows]}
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
    slips = list(_slips(responses, places))
    notes = tuple(Note("form_map_slip", message) for _, _, message in slips)
    return Versions(np.zeros(responses.n_persons), [(rows, items) for rows, items, _ in slips], notes)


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
    sizes = posterior.sum(axis=(0, 2))
    at_the_top = posterior.sum(axis=0) @ (_ABILITIES >= _TOP) / np.maximum(sizes, 1e-9)
    is_ring = at_the_top > at_the_top[1] + _RING_EXCESS
    class_counts = posterior.sum(axis=2).T @ chosen
    is_version = [
        size >= _FEWEST_ON_A_VERSION and not ring and _is_shuffled(layout, key, counts, mixture.logs[1], size)
        for key, counts, size, ring in zip(
            mixture.keys, class_counts[2:], sizes[2:], is_ring[2:], strict=True
        )
    ]
    # With next to nobody on the keyed version, the key is at fault and not the people.
    keyed_right = class_counts[1] @ (layout.points - _chances(layout)) / len(places)
    if not any(is_version) or keyed_right < _FEWEST_ON_A_VERSION / 4:
        return nobody
    parts = (
        mixture.posterior(_one_hot(layout, responses.codes[block][:, places]))[0]
        for block in person_blocks(responses.codes)
    )
    return np.concatenate([part[:, 2:].sum(axis=2) @ is_version for part in parts]) * responses.answered


def _one_hot(layout: Layout, codes: Ints) -> Floats:
    """(persons, rows): 1 for each option that a person chose."""
    positions = np.arange(layout.n_rows) - layout.starts[layout.item_of]
    return (codes[:, layout.item_of] == positions).astype(np.float32)


def _chances(layout: Layout) -> Floats:
    """(rows,) the chance that a blind guess on the row's item is right."""
    return (layout.item_sums(layout.points) / layout.n_options)[layout.item_of]


def _fit_classes(layout: Layout, chosen: Floats) -> tuple[_Mixture, Floats]:
    """Add versions for as long as each raises the evidence by enough."""
    start = np.exp(_LOG_DENSITY) * np.array([[0.02], [0.98]]) * np.ones((len(chosen), 1, 1))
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
    levels, evidence = np.zeros(len(layout.items)), -np.inf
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
    # A level has a normal prior with a variance of 4.
    gradient = right - (answers * curves).sum(axis=1) - levels / 4
    levels = levels + np.clip(gradient / ((answers * curves * (1 - curves)).sum(axis=1) + 1 / 4), -1, 1)

    curves = expit(_SLOPE * _ABILITIES + levels[:, None])[layout.item_of]
    popularity = counts.sum(axis=1) + 1
    among_keys, among_wrong = (
        layout.item_sums(popularity * kind)[layout.item_of] for kind in (is_key, ~is_key)
    )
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


def _slips(responses: Responses, places: list[int]) -> Iterator[tuple[Ints, Ints, str]]:
    """For each slip: the rows on its version, the items, and a message."""
    if responses.form_column not in responses.people.columns or len(places) < 2:
        return
    forms, names = pd.factorize(responses.people[responses.form_column].fillna(""), sort=True)
    if not 2 <= len(names) <= _MOST_FORMS:
        return
    items = [responses.items[place] for place in places]
    counts = _counts_by_form(items, responses.codes[:, places], forms, len(names))
    for form, name in enumerate(names):
        own, others = _scaled(counts[form]), _scaled(counts.sum(axis=0) - counts[form])
        for members, what in _misplaced(items, own, others):
            message = (
                f"On version {name}, {what}. Check the form map there: until it is right, those answers are "
                "graded by the wrong key. The items were checked without them."
            )
            yield np.flatnonzero(forms == form), np.array(places)[members], message


def _counts_by_form(items: list[Item], codes: Ints, forms: Ints, n_forms: int) -> Floats:
    """(forms, items, bands, options), in bands of the share right that hold equally many people."""
    right = sum(
        np.isin(column, np.flatnonzero(item.is_key)) for item, column in zip(items, codes.T, strict=True)
    )
    scores = right / np.maximum((codes >= 0).sum(axis=1), 1)
    bands = np.searchsorted(np.quantile(scores, np.arange(1, _BANDS) / _BANDS), scores)
    shape = (n_forms, _BANDS, max(len(item.options) for item in items))
    cells = (forms * _BANDS + bands) * shape[2]
    tallies = [np.bincount((cells + column)[column >= 0], minlength=np.prod(shape)) for column in codes.T]
    return np.reshape(tallies, (len(items), *shape)).swapaxes(0, 1)


def _scaled(counts: Floats) -> Floats:
    answers = counts.sum(axis=(1, 2), keepdims=True)
    return counts * _MOST_COMPARED / np.maximum(answers, _MOST_COMPARED)


def _misplaced(items: list[Item], own: Floats, others: Floats) -> Iterator[tuple[Ints, str]]:
    """The slips of one form, from its counts and those of all other forms, each (items, bands, options)."""
    from scipy.optimize import linear_sum_assignment  # Slow to import, and few tests have named versions.

    def is_this_forms_fault(members: Ints) -> bool:
        """A slip shows between two forms from either side. It lies where the key is chosen less."""
        shares = [
            sum(
                counts[i].sum(axis=0)[: len(items[i].options)] @ items[i].points / counts[i].sum()
                for i in members
            )
            for counts in (own, others)
        ]
        return bool(shares[0] < shares[1])

    compared = (own.sum(axis=(1, 2)) > 0) & (others.sum(axis=(1, 2)) > 0)
    in_place = _alike(own, others)
    # An item may also just differ between forms, which is the likelihood that `_alike` is measured from.
    unslipped = np.logaddexp(in_place, -np.log(len(items)))
    doubted = np.flatnonzero(compared & (in_place < np.log(len(items))))
    gains = np.array(
        [_alike(own[i], others[doubted]) - np.log(_ODDS_AGAINST_A_SLIP * len(items)) for i in doubted]
    )
    gains = gains.reshape(len(doubted), len(doubted))
    np.fill_diagonal(gains, unslipped[doubted])
    partners = linear_sum_assignment(gains, maximize=True)[1]

    for cycle in _cycles(partners):
        members = doubted[cycle]
        if len(members) > 1:
            evidence = gains[cycle, partners[cycle]].sum() - unslipped[members].sum()
            names = [items[i].name for i in members]
            what = f"{' and '.join(names)} seem to be swapped"
            what = what if len(names) == 2 else f"{listing(names)} seem to have changed places"
        else:
            item = items[members[0]]
            option, alike = _exchanged(item, own[members[0]], others[members[0]])
            evidence = (
                alike
                - np.log(_ODDS_AGAINST_A_SLIP**2 * len(items) * len(item.options))
                - unslipped[members[0]]
            )
            what = f"options {item.key[0]} and {option} of {item.name} seem to be swapped"
        if evidence > 0 and is_this_forms_fault(members):
            yield members, what


def _exchanged(item: Item, own: Floats, others: Floats) -> tuple[str, float]:
    """The option whose exchange with the key makes two forms most alike, and how alike."""
    key, distractors = item.options.index(item.key[0]), np.flatnonzero(~item.is_key)
    orders = np.tile(np.arange(own.shape[1]), (len(distractors), 1))
    orders[:, key] = distractors
    orders[np.arange(len(distractors)), distractors] = key
    alike = _alike(own[:, orders].swapaxes(0, 1), others)
    return item.options[distractors[alike.argmax()]], float(alike.max())


def _alike(first: Floats, second: Floats) -> Floats:
    """The log Bayes factor that counts (..., bands, options) come from one distribution, rather than two."""

    def log_marginal(counts: Floats) -> Floats:
        """Dirichlet-multinomial, with Jeffreys' prior."""
        half = counts.shape[-1] / 2
        cells = (gammaln(counts + 0.5) - gammaln(0.5)).sum(axis=-1)
        return (cells + gammaln(half) - gammaln(counts.sum(axis=-1) + half)).sum(axis=-1)

    return log_marginal(first + second) - log_marginal(first) - log_marginal(second)


def _cycles(partners: Ints) -> Iterator[list[int]]:
    """The cycles of a permutation."""
    seen: set[int] = set()
    for place in range(len(partners)):
        cycle = []
        while place not in seen:
            seen.add(place)
            cycle.append(place)
            place = int(partners[place])
        if cycle:
            yield cycle
