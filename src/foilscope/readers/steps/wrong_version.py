"""Find sheets on which the wrong version is marked. Their answers would be graded as if they were guesses.

The check needs neither a key nor a form map, since each version shows by the letters that its people favour.
Let q(c) be the share of letter c in the whole file, and p(c) its share at one position of one version. A
person on that version gives c there with a chance proportional to

    q(c) (p(c) / q(c)) ** steepness,

where the steepness stands for ability: 0 for a guesser, 1 for the average person, and more for a strong one.
A sheet may also just favour some letters wherever they stand. The share of sheets with the wrong version is
unknown. It is integrated over to judge whether there are any, and is then set to its likeliest value.

The answers are held as `letters` (positions, persons): each one's number among the file's letters, and -1 for
no answer. All likelihoods are logarithms, and relative to that of a guesser.
"""

from dataclasses import dataclass
from math import lgamma

import numpy as np

from foilscope.arrays import Codes, Floats, Indices, LogProbabilities, Probabilities
from foilscope.notes import counted
from foilscope.readers.draft import MISSING_KIND, Draft, Naming
from foilscope.readers.privacy import quote
from foilscope.readers.settings import Settings
from foilscope.readers.text import fold, folded, natural_order

# The steepnesses that a person may have, all equally likely beforehand.
_STEEPNESSES = np.array([0.0, 0.5, 1.0, 2.0], dtype=np.float32)
# The most different marks at one position of a bubble sheet, missing codes included.
_MOST_MARKS = 12
# The weight of the whole file's shares, in people, from which a version's shares start.
_PRIOR_PEOPLE = 4
# The share of the positions at which two versions' favourite letters must differ for them to be told apart.
# Otherwise they may be one version, given to people of different ability.
_LEAST_DIFFERENCE = 0.5
# The log-likelihood on its own version from which a sheet is not examined further, to save time.
_FITS_OWN_VERSION = 3.0
# The shares of sheets with the wrong version that are tried, all equally likely beforehand.
_RATES = np.geomspace(1e-5, 0.1, 9)
# The log Bayes factor that the file needs for having some such sheets against none: odds of 150 to 1.
_LEAST_EVIDENCE = 5.0
# The probability from which a sheet is named.
_LIKELY = 0.8


def note_wrong_versions(draft: Draft, settings: Settings) -> Draft:
    """Return the draft with a warning on the rows whose answers follow another version than they name.

    draft     has a question for each position, before a form map or the versions' keys are applied
    settings  gives the codes that are no answers
    """
    if draft.versions is None or draft.versions.n_distinct < 2 or draft.naming is Naming.CELLS:
        return draft
    versions = draft.versions.in_one_spelling()
    letters = _as_letters(draft, settings)
    if letters.max(initial=-1) < 1:
        return draft
    likeliest_other, log_factors = _compare_versions(letters, versions.codes.astype(int))
    is_wrong = _probabilities_of_wrong_version(log_factors) > _LIKELY
    if not is_wrong.any():
        return draft

    names = versions.values.tolist()
    cases = []
    for name in sorted(names, key=natural_order):
        fits_version = is_wrong & (likeliest_other == names.index(name))
        if fits_version.any():
            cases.append(f"version {quote(versions, [name])} on {draft.people.mention_rows(fits_version)}")
    return draft.with_note(
        "wrong_version",
        f"The answers on {counted(int(is_wrong.sum()), 'sheet')} seem to follow another version than the "
        f"one in column {versions.name}. They fit {'; '.join(cases)}. If the wrong version was marked, these "
        "scores are too low until you correct it in the file.",
    )


def _as_letters(draft: Draft, settings: Settings) -> Codes:
    """Return the answers as (positions, persons), at the positions that hold marks on a sheet."""
    columns = [question.answers for question in draft.usable if len(question.answers.values) <= _MOST_MARKS]
    marks = {fold(value) for column in columns for value in column.values}
    marks -= folded([*MISSING_KIND, *settings.missing])
    if len(marks) > 2 * _MOST_MARKS:
        # The answers are words, which do not depend on the order in which they were printed.
        columns = []
    number_of = {mark: number for number, mark in enumerate(sorted(marks))}

    letters = np.empty((len(columns), len(draft)), dtype=np.int8)
    for position, column in enumerate(columns):
        numbers = np.array([number_of.get(fold(value), -1) for value in column.values])
        letters[position] = numbers.take(column.codes)
    return letters


@dataclass(frozen=True)
class _LetterModel:
    """What each version's people tend to answer.

    overall     (letters,) q
    log_ratios  (versions, positions, letters + 1) log(p / q), and last a zero for no answer
    favourites  (versions, positions) the commonest letter
    """

    overall: Probabilities
    log_ratios: Floats
    favourites: Indices

    @classmethod
    def fit(cls, letters: Codes, versions: Indices) -> "_LetterModel":
        """Count the `letters` (positions, persons) by each person's version, which `versions` numbers."""
        n_versions = int(versions.max()) + 1
        n_outcomes = int(letters.max()) + 2
        # Each version has a run of bins: first one for no answer, then one for each letter.
        first_letter_bin = versions * n_outcomes + 1
        bins = [np.bincount(first_letter_bin + row, minlength=n_versions * n_outcomes) for row in letters]
        counts = np.reshape(bins, (len(letters), n_versions, n_outcomes)).swapaxes(0, 1)[:, :, 1:]

        overall = counts.sum(axis=(0, 1)) / counts.sum()
        shares = (counts + _PRIOR_PEOPLE * overall) / (counts.sum(axis=2, keepdims=True) + _PRIOR_PEOPLE)
        log_ratios = np.log(shares / overall).astype(np.float32)
        return cls(overall, np.pad(log_ratios, ((0, 0), (0, 0), (0, 1))), shares.argmax(axis=2))

    def on_version(self, letters: Codes, version: int) -> LogProbabilities:
        """Return the likelihood of each sheet in `letters` on one `version`, as (persons,).

        It is the mean over steepnesses s of the product over positions of r(c)^s / sum_k q(k) r(k)^s, where
        r = p / q and c is the letter given.
        """
        # (positions, letters + 1, steepnesses)
        log_terms = self.log_ratios[version][:, :, None] * _STEEPNESSES
        log_terms[:, :-1] -= np.log(self.overall @ np.exp(log_terms[:, :-1]))[:, None]
        by_steepness = np.zeros((letters.shape[1], len(_STEEPNESSES)), dtype=np.float32)
        for position_terms, position_letters in zip(log_terms, letters, strict=True):
            by_steepness += position_terms.take(position_letters, axis=0)
        return np.logaddexp.reduce(by_steepness, axis=1) - np.log(len(_STEEPNESSES))

    def with_own_liking(self, letters: Codes) -> LogProbabilities:
        """Return the likelihood of each sheet in `letters` if its person has their own shares of letters.

        Those are Dirichlet with parameters a(c) = L q(c), for L letters. With n(c) uses of c among n answers,
        and (x)_n the rising factorial, the likelihood is prod_c [(a(c))_n(c) / q(c)^n(c)] / (L)_n.
        """
        n_letters = len(self.overall)
        n_positions = len(letters)
        log_likelihoods = np.zeros(letters.shape[1])
        for letter, share in enumerate(self.overall):
            n_uses = (letters == letter).sum(axis=0)
            log_likelihoods += _log_rising(n_letters * share, n_positions)[n_uses] - n_uses * np.log(share)
        n_answers = (letters >= 0).sum(axis=0)
        return log_likelihoods - _log_rising(n_letters, n_positions)[n_answers]


def _log_rising(start: float, most: int) -> Floats:
    """Return log Γ(start + n) - log Γ(start), for n from 0 to `most`."""
    return np.array([lgamma(start + n) - lgamma(start) for n in range(most + 1)])


def _compare_versions(letters: Codes, versions: Indices) -> tuple[Indices, Floats]:
    """Return each person's likeliest other version, and the log Bayes factor for their being on another."""
    model = _LetterModel.fit(letters, versions)
    n_versions = len(model.favourites)
    on_own_version = np.zeros(len(versions))
    for version in range(n_versions):
        is_on_version = versions == version
        on_own_version[is_on_version] = model.on_version(letters[:, is_on_version], version)

    doubtful = np.flatnonzero(on_own_version < _FITS_OWN_VERSION)
    doubtful_letters = letters[:, doubtful]
    likeliest_other = versions.copy()
    on_other_version = np.full(len(versions), -np.inf)
    for version, favourites in enumerate(model.favourites):
        is_distinct = (model.favourites != favourites).mean(axis=1) >= _LEAST_DIFFERENCE
        if not is_distinct.any():
            continue
        on_this_version = model.on_version(doubtful_letters, version)
        is_better = is_distinct[versions[doubtful]] & (on_this_version > on_other_version[doubtful])
        likeliest_other[doubtful[is_better]] = version
        on_other_version[doubtful[is_better]] = on_this_version[is_better]

    # A liking for some letters is as likely beforehand as each steepness.
    by_liking = model.with_own_liking(doubtful_letters) - np.log(len(_STEEPNESSES))
    on_own_version[doubtful] = np.logaddexp(on_own_version[doubtful], by_liking)
    return likeliest_other, on_other_version - np.log(n_versions - 1) - on_own_version


def _probabilities_of_wrong_version(log_factors: Floats) -> Probabilities:
    """Return the chance that each sheet has the wrong version, or zeros if the file shows no sign of any.

    With Bayes factors B_j and a rate r of such sheets, the file's likelihood is prod_j (1 - r + r B_j). The
    chances are those at the likeliest rate.
    """
    examined = log_factors[np.isfinite(log_factors)]
    prior_log_odds = np.log(_RATES / (1 - _RATES))
    by_rate = np.array([np.logaddexp(0, examined + log_odds).sum() for log_odds in prior_log_odds])
    by_rate += len(log_factors) * np.log1p(-_RATES)
    if np.logaddexp.reduce(by_rate) - np.log(len(_RATES)) < _LEAST_EVIDENCE:
        return np.zeros(len(log_factors))
    log_odds = log_factors + prior_log_odds[by_rate.argmax()]
    return np.exp(-np.logaddexp(0, -log_odds))
