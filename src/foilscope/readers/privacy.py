"""The gate for text from a file's cells: what may reach `Responses`, a note or an error message.

Anyone can type a name into any cell, so text passes only for a reason: it is a code, the file or the user
declares it, the user chose its column, or so many people share it that it describes none of them. There is
one function for each place that text can reach:

    revealing_ids        the labels of people
    with_names_numbered  the columns that describe people
    personal_answers     the options of items
    quote                messages
"""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from foilscope.notes import listing
from foilscope.readers.draft import MISSING_KIND, Draft, Question
from foilscope.readers.table import NAMING_ROLES, Column, Table
from foilscope.readers.text import answer_set, natural_order, words

# A text that no more than so many people gave is theirs alone.
FEW = 2
# In a class smaller than this, even the options that a test offers are each chosen by few.
SMALL_CLASS = 10
# Groups of fewer people than this, on average, are teams, which are often named after their members.
_TEAM_SIZE = 6
# Up to so many groups are sections and not teams, however small the class.
_FEW_GROUPS = 4
# Any question may offer so many options, whatever the test's other questions offer.
_USUAL_OPTIONS = 4
# So many of the names in a column are searched for words that must not appear elsewhere.
_NAMES_SEARCHED = 1000

_CODE = re.compile(
    r"\w"  # a letter or a digit
    r"|[A-J]([,;|/&+ ]*[A-J])+|[a-j]([,;|/&+ ]*[a-j])+"  # letters ticked together
    r"|\W{1,3}|[-+]?[\d.,/]{1,4}"  # a sign, or a short number
    r"|(?i:none|n/?a)"
)
_EMAIL = re.compile(r"[^@\s]@[^@\s]+\.[^\W\d]{2}")
# Three letters or more, unless they are hexadecimal digits.
_WORD_IN_ID = re.compile(r"(?!(?:[a-f]+|[A-F]+)(?![^\W\d_]))(?<![^\W\d_])[^\W\d_]{3,}")
# A program's identifier: Qualtrics's, or a long mixture of letters and digits.
_TOKEN = re.compile(r"R_\w+|(?=.*\d[A-Za-z]+\d)[\w-]{8,}")
# A word and the one after it, as in "Ann Lee", "Lee, Ann" or "Ann and Bo".
_WORD_PAIR = re.compile(r"([^\W\d_]{2,})\.?(?: and |[ ,;/&+_-]+)(?=([^\W\d_]{2,}))")


def is_code(text: str) -> bool:
    """Return whether a text is a letter, a few letters ticked together, a sign or a short number."""
    return _CODE.fullmatch(text) is not None


def looks_like_name(text: str) -> bool:
    """Return whether a text holds an e-mail address, or two capitalised words in a row."""
    if _EMAIL.search(text):
        return True
    return any(first.istitle() and second.istitle() for first, second in _WORD_PAIR.findall(text))


def rare_texts(column: Column) -> set[str]:
    """Return a column's values that are no codes and that few people gave, and every e-mail address."""
    rare = set()
    for text, count in column.tally().items():
        is_rare = count <= FEW and text not in MISSING_KIND and not is_code(text)
        if is_rare or _EMAIL.search(text):
            rare.add(text)
    return rare


def name_words(people: Table) -> set[str]:
    """Return the words of the names and accounts in a table of people."""
    names = []
    for column in people.by_role(*NAMING_ROLES):
        # What follows the @ of an address names no person.
        names += [value.partition("@")[0] for value in column.values[:_NAMES_SEARCHED]]
    long_words = set(re.findall(r"[^\W\d]{3,}", " ".join(names)))
    return set(words(" ".join(long_words)))


def revealing_ids(ids: Column) -> set[str]:
    """Return those of the `ids` that hold a word, and so perhaps a name.

    A word that most ids share, as in Student17, names nobody. Nor do the letters of a program's random ids.
    """
    word_counts: Counter[str] = Counter()
    for value in ids.sample:
        word_counts.update(set(_WORD_IN_ID.findall(value)))
    half = len(ids.sample) / 2
    prefixes = {word for word, count in word_counts.items() if count > max(1, half)}

    # One search of all the ids together clears a million plain ones at once.
    all_ids = "\n".join(ids.values)
    if "@" not in all_ids and prefixes.issuperset(re.findall(r"[^\d\n._-]{3,}", all_ids)):
        return set()

    with_words = {value for value in ids.values if not prefixes.issuperset(_WORD_IN_ID.findall(value))}
    revealing = with_words.union(filter(looks_like_name, ids.values))

    # Random tokens hold words by chance. They are known by their form, and by all having one length.
    token_lengths = [len(value) for value in ids.sample if _TOKEN.fullmatch(value)]
    if len(token_lengths) > half and len(set(token_lengths)) == 1:
        same_length = [value for value in with_words if len(value) == token_lengths[0]]
        revealing -= {value for value in same_length if " " not in value and not value.isalpha()}
    return revealing


def with_names_numbered(column: Column, known_names: set[str]) -> Column:
    """Return a column on people in which each value that may name someone is replaced by a number.

    column       one that the user did not choose; it is returned itself if nothing is to be hidden
    known_names  the words of the file's own columns of names, as `name_words` gives them
    """
    texts = [value for value in column.values if value and not is_code(value)]
    are_teams = "team" in words(column.name) or len(texts) > max(_FEW_GROUPS, len(column) / _TEAM_SIZE)
    rare = rare_texts(column) if len(column) >= SMALL_CLASS else set()

    numbers: dict[str, str] = {}
    for text in sorted(texts, key=natural_order):
        if are_teams or text in rare or looks_like_name(text) or known_names.intersection(words(text)):
            numbers[text] = f"no. {len(numbers) + 1}"
    return column.recode(numbers)


@dataclass(frozen=True)
class Vocabulary:
    """The words and sizes of a test's questions, against which someone's own words stand out.

    most_options  the most options that a question is known to offer
    test_words    the words of the stems, and of the options that many chose
    name_words    the words of the people's names
    """

    most_options: int
    test_words: set[str]
    name_words: set[str]

    @classmethod
    def from_draft(cls, draft: Draft) -> "Vocabulary":
        """Return the vocabulary of a `draft`. Only questions that offer options add those to it."""
        texts = {question.stem for question in draft.questions}
        most_options = _USUAL_OPTIONS
        n_answers = []
        for question in draft.questions:
            if question.is_typed or question.is_select_all:
                continue
            frequent = [label for label, count in question.tally.items() if count > FEW]
            texts.update(frequent)
            most_options = max(most_options, len(frequent))
            n_answers.append(len(question.tally))
        # One question with more different answers than any other proves nothing, but two do.
        most_options = max([most_options, *sorted(n_answers)[:-1]])
        return cls(most_options, set(words(" ".join(texts))), name_words(draft.people))

    def names_someone(self, text: str) -> bool:
        """Return whether the words of `text` that are not the test's look like a name, or are a known one."""
        foreign = " ".join(word for word in text.split() if not self.test_words.issuperset(words(word)))
        is_known_name = bool(words(foreign)) and self.name_words.issuperset(words(foreign))
        return is_known_name or looks_like_name(foreign)


def personal_answers(question: Question, vocabulary: Vocabulary, is_coded: bool) -> set[str]:
    """Return the answers that are someone's own words: rare texts, unless they can be options on offer.

    question    the question whose answers are judged
    vocabulary  that of the whole test
    is_coded    whether the question's options are letters or digits
    """
    rare = rare_texts(question.answers) - set(question.options)
    if question.is_typed:
        return rare | {label for label, count in question.tally.items() if count <= FEW}

    has_many_answers = question.n_answered >= SMALL_CLASS
    if question.is_select_all and has_many_answers:
        # A rare set is harmless if each of its parts was ticked by many.
        n_ticks = Counter(part for answer in question.answers.cells() for part in answer_set(answer))
        rare_parts = {part for part, count in n_ticks.items() if count <= FEW}
        return {label for label in rare if answer_set(label) & rare_parts}

    # Where the options are known, or hardly anyone in a class answered, a rare text is no option on offer.
    hardly_answered = len(question.answers) >= SMALL_CLASS and question.n_answered <= FEW
    if is_coded or hardly_answered or (question.options and has_many_answers):
        return rare
    return _personal_among_worded_options(question, rare, vocabulary)


def _personal_among_worded_options(question: Question, rare: set[str], vocabulary: Vocabulary) -> set[str]:
    """Return those of the `rare` answers that are unlikely to be options that few people chose."""
    personal = set(filter(_EMAIL.search, rare))

    # A name is personal, unless the question is about names, as in "Who wrote this?".
    common = set(question.labels) - rare
    if common and not any(map(looks_like_name, common)):
        personal.update(filter(vocabulary.names_someone, rare))

    # So are the rarest texts, if they give the question more options than any other has.
    fewest = min((question.tally[label] for label in rare), default=0)
    if len(question.labels) > vocabulary.most_options and question.n_answered >= SMALL_CLASS * fewest:
        personal.update(label for label in rare if question.tally[label] == fewest)
    return personal


def quote(column: Column, texts: Iterable[str], most: int = 8) -> str:
    """Return some of a column's texts, listed for a message. A rare one is given by its person's number.

    column  the column in which the texts stand
    texts   those to list
    most    how many to list before the others are only counted
    """
    texts = set(texts)
    hidden = texts & rare_texts(column)
    if len(column) < SMALL_CLASS:
        hidden = set(filter(looks_like_name, hidden))
    entries = [text or "(empty)" for text in sorted(texts - hidden, key=natural_order)]
    entries += [f"the text of person no. {row + 1}" for row in np.flatnonzero(column.among(hidden))]
    return listing(entries, most)
