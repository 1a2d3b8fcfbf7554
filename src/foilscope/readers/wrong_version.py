"""Sheets on which the wrong version is marked. Their answers would be graded as if they were guesses.

The check needs neither a key nor a form map, since each version shows by the letters that its people favour.
Let q(c) be the share of letter c in the whole file, and p(c) its share at one position of one version. A
person on that version gives c there with a chance proportional to

    q(c) (p(c) / q(c)) ** steepness,

where the steepness stands for ability: 0 for a guesser, 1 for the average person, and more for a strong one.
A sheet may also just favour some letters wherever they stand. The share of sheets with the wrong version is
unknown, and is integrated over.
"""

from dataclasses import dataclass
from math import lgamma

import numpy as np

from foilscope.arrays import Floats, Ints
from foilscope.notes import counted
from foilscope.readers.draft import KIND, Draft
from foilscope.readers.privacy import quoted
from foilscope.readers.settings import Settings
from foilscope.readers.text import fold, named, natural

_STEEPNESS = np.array([0.0, 0.5, 1.0, 2.0], dtype=np.float32)
# A bubble sheet has at most this many different marks at a position, missing codes included.
_MOST_MARKS = 12
# A version's shares start from the whole file's, which count as this many people.
_PRIOR_PEOPLE = 4
# Two versions are told apart only if their favourite letters differ at this share of the positions or more.
# Otherwise they may be one version, given to people of different ability.
_LEAST_DIFFERENCE = 0.5
# A sheet that its own version explains this many nats better than guessing does is not examined further.
_FITS_ITS_OWN = 3.0
# The shares of sheets with the wrong version that are tried, all equally likely beforehand.
_RATES = np.geomspace(1e-5, 0.1, 9)
# The file must be this many nats likelier with some such sheets than with none: odds of 150 to 1.
_LEAST_EVIDENCE = 5.0
# The probability from which a sheet is named.
_LIKELY = 0.8


@dataclass(frozen=True)
class _Patterns:
    """What each version's people tend to answer. The last letter stands for no answer.

    overall     (letters,) q
    log_ratios  (versions, positions, letters + 1) log(p / q), and zero for no answer
    favourites  (versions, positions) the commonest letter
    """

    overall: Floats
    log_ratios: Floats
    favourites: Ints

    @classmethod
    def of(cls, letters: Ints, version: Ints) -> "_Patterns":
        """From `letters` (positions, persons), with -1 for no answer, and each person's `version`."""
        n_versions, width = int(version.max()) + 1, int(letters.max()) + 2
        offsets = version * width + 1
        counts = np.array([np.bincount(offsets + row, minlength=n_versions * width) for row in letters])
        counts = counts.reshape(-1, n_versions, width).swapaxes(0, 1)[:, :, 1:]
        overall = counts.sum(axis=(0, 1)) / counts.sum()
        shares = (counts + _PRIOR_PEOPLE * overall) / (counts.sum(axis=2, keepdims=True) + _PRIOR_PEOPLE)
        log_ratios = np.log(shares / overall).astype(np.float32)
        return cls(overall, np.pad(log_ratios, ((0, 0), (0, 0), (0, 1))), shares.argmax(axis=2))

    def evidence(self, letters: Ints, version: int) -> Floats:
        """(persons,) the log-likelihood of sheets (positions, persons) on a version, less a guesser's."""
        tilted = self.log_ratios[version][:, :, None] * _STEEPNESS
        tilted[:, :-1] -= np.log(self.overall @ np.exp(tilted[:, :-1]))[:, None]
        by_steepness = np.zeros((letters.shape[1], len(_STEEPNESS)), dtype=np.float32)
        for table, row in zip(tilted, letters, strict=True):
            by_steepness += table.take(row, axis=0)
        return np.logaddexp.reduce(by_steepness, axis=1) - np.log(len(_STEEPNESS))

    def liking(self, letters: Ints) -> Floats:
        """(persons,) the same for people with their own shares of letters: a Dirichlet-multinomial."""
        n_letters, n_positions = len(self.overall), len(letters)
        evidence = np.zeros(letters.shape[1])
        for letter, share in enumerate(self.overall):
            counts = (letters == letter).sum(axis=0)
            evidence += _log_rising(n_letters * share, n_positions)[counts] - counts * np.log(share)
        return evidence - _log_rising(n_letters, n_positions)[(letters >= 0).sum(axis=0)]


def _log_rising(start: float, most: int) -> Floats:
    """log Γ(start + k) - log Γ(start), for k from 0 to `most`."""
    return np.array([lgamma(start + k) - lgamma(start) for k in range(most + 1)])


def note_wrong_versions(draft: Draft, settings: Settings) -> Draft:
    """With a warning on the rows whose answers follow another version than the one that they name.

    draft     has a question for each position, before a form map or the versions' keys are applied
    settings  gives the codes that are no answers
    """
    if draft.versions is None or draft.versions.n_distinct < 2 or draft.naming == "identities":
        return draft
    versions, letters = draft.versions.in_one_spelling(), _letters(draft, settings)
    if letters.max(initial=-1) < 1:
        return draft
    likelier, log_odds = _likelier_versions(letters, versions.codes.astype(int))
    is_wrong = _probabilities(log_odds) > _LIKELY
    if not is_wrong.any():
        return draft
    names, cases = versions.values.tolist(), []
    for code in sorted(np.unique(likelier[is_wrong]), key=lambda code: natural(names[code])):
        rows = draft.people.rows[is_wrong & (likelier == code)]
        cases.append(f"version {quoted(versions, [names[code]])} on {named('row', rows)}")
    return draft.noting(
        "wrong_version",
        f"The answers on {counted(int(is_wrong.sum()), 'sheet')} seem to follow another version than the "
        f"one in column {versions.name}. They fit {'; '.join(cases)}. If the wrong version was marked, these "
        "scores are too low until you correct it in the file.",
    )


def _letters(draft: Draft, settings: Settings) -> Ints:
    """(positions, persons) each answer's number among the file's letters, and -1 for no answer."""
    no_answer = {*map(fold, KIND), *map(fold, settings.missing)}
    columns = [q.answers for q in draft.questions if not q.unusable and len(q.answers.values) <= _MOST_MARKS]
    marks = sorted({fold(value) for column in columns for value in column.values} - no_answer)
    if len(marks) > 2 * _MOST_MARKS:
        # The answers are words, which do not depend on the order in which they were printed.
        columns = []
    numbers = {mark: number for number, mark in enumerate(marks)}
    letters = np.empty((len(columns), len(draft)), dtype=np.int8)
    for row, column in zip(letters, columns, strict=True):
        row[:] = np.array([numbers.get(fold(value), -1) for value in column.values]).take(column.codes)
    return letters


def _likelier_versions(letters: Ints, version: Ints) -> tuple[Ints, Floats]:
    """Each person's likeliest other version, and the log Bayes factor for their being on another."""
    patterns = _Patterns.of(letters, version)
    n_versions = len(patterns.favourites)
    own = np.zeros(len(version))
    for code in range(n_versions):
        own[version == code] = patterns.evidence(letters[:, version == code], code)

    rows = np.flatnonzero(own < _FITS_ITS_OWN)
    doubtful = letters[:, rows]
    likelier, best = version.copy(), np.full(len(version), -np.inf)
    for code, favourites in enumerate(patterns.favourites):
        differs = (patterns.favourites != favourites).mean(axis=1) >= _LEAST_DIFFERENCE
        if differs.any():
            evidence = np.where(differs[version[rows]], patterns.evidence(doubtful, code), -np.inf)
            likelier[rows[evidence > best[rows]]] = code
            best[rows] = np.maximum(best[rows], evidence)
    own[rows] = np.logaddexp(own[rows], patterns.liking(doubtful) - np.log(len(_STEEPNESS)))
    return likelier, best - np.log(n_versions - 1) - own


def _probabilities(log_factors: Floats) -> Floats:
    """(persons,) that the version is wrong, from the log Bayes factors; zero if the file shows no sign."""
    possible = log_factors[np.isfinite(log_factors)]
    log_priors = np.log(_RATES / (1 - _RATES))
    by_rate = np.array([np.logaddexp(0, possible + log_prior).sum() for log_prior in log_priors])
    by_rate += len(log_factors) * np.log1p(-_RATES)
    if np.logaddexp.reduce(by_rate) - np.log(len(_RATES)) < _LEAST_EVIDENCE:
        return np.zeros(len(log_factors))
    return np.exp(-np.logaddexp(0, -log_factors - log_priors[by_rate.argmax()]))
