"""The gate for text from a file's cells: what may reach `Responses`, a note or an error message.

Anyone can type a name into any cell, so text passes only for a reason: it is a code, the file or the user
declares it, the user chose its column, or so many people share it that it describes none of them.
"""

import re
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from foilscope.notes import listing
from foilscope.readers.draft import KIND, Draft, Question
from foilscope.readers.table import Column, Role, Table
from foilscope.readers.text import natural, ticks, words

# A text that no more than so many people gave is theirs alone.
FEW = 2
# In a smaller class even the options that a test offers are each chosen by few.
SMALL_CLASS = 10

_CODE = re.compile(
    r"\w|[A-J]([,;|/&+ ]*[A-J])+|[a-j]([,;|/&+ ]*[a-j])+|\W{1,3}|[-+]?[\d.,/]{1,4}|(?i:none|n/?a)"
)
_ADDRESS = re.compile(r"[^@\s]@[^@\s]+\.[^\W\d]{2}")
# Three letters or more, unless they are hexadecimal digits.
_WORD = re.compile(r"(?!(?:[a-f]+|[A-F]+)(?![^\W\d_]))(?<![^\W\d_])[^\W\d_]{3,}")
_TOKEN = re.compile(r"R_\w+|(?=.*\d[A-Za-z]+\d)[\w-]{8,}")
_TWO_CAPITALISED = re.compile(r"([^\W\d_]{2,})\.?(?: and |[ ,;/&+_-]+)(?=([^\W\d_]{2,}))")


def is_code(text: str) -> bool:
    """A letter, a few letters ticked together, a sign or a short number."""
    return _CODE.fullmatch(text) is not None


def is_address(text: str) -> bool:
    return _ADDRESS.search(text) is not None


def looks_like_name(text: str) -> bool:
    pairs = _TWO_CAPITALISED.findall(text)
    return is_address(text) or any(first.istitle() and second.istitle() for first, second in pairs)


def names_in(people: Table) -> set[str]:
    """The words of the names and accounts in a file."""
    columns = people.with_role(Role.PRIVATE, Role.ACCOUNT)
    text = " ".join(value.partition("@")[0] for column in columns for value in column.values[:1000])
    return set(words(" ".join(set(re.findall(r"[^\W\d]{3,}", text)))))


def telling_ids(column: Column) -> set[str]:
    """The ids that hold a word, unless it is a prefix that most share or the id is a program's token."""
    shared = Counter(word for value in column.sample for word in set(_WORD.findall(value)))
    prefixes = {word for word, count in shared.items() if count > max(1, len(column.sample) / 2)}
    joined = "\n".join(column.values)
    if not any(map(joined.__contains__, "@ ")) and set(re.findall(r"[^\d\n._-]{3,}", joined)) <= prefixes:
        return set()
    tokens = [value for value in column.sample if _TOKEN.fullmatch(value)]
    length = len(tokens[0]) if 2 * len(tokens) > len(column.sample) and len({*map(len, tokens)}) == 1 else 0
    worded = [value for value in column.values if not prefixes.issuperset(_WORD.findall(value))]
    are_tokens = {v for v in worded if len(v) == length and " " not in v and not v.isalpha()}
    return {*worded, *filter(looks_like_name, column.values)} - are_tokens


def background(column: Column, names: set[str]) -> Column:
    """A column on people that nobody chose, in which a value that may name someone is given a number."""
    texts = [value for value in column.values if value and not is_code(value)]
    is_team = "team" in words(column.name) or len(texts) > max(FEW + 2, len(column) / 6)
    rare = rare_texts(column) if len(column) >= SMALL_CLASS else set()
    telling = [
        text for text in texts if is_team or text in rare or looks_like_name(text) or names & set(words(text))
    ]
    return column.recode({text: f"no. {place}" for place, text in enumerate(sorted(telling, key=natural), 1)})


def rare_texts(column: Column) -> set[str]:
    """The values that are no codes and that few people gave, and every e-mail address."""
    return {
        text
        for text, count in column.tally().items()
        if is_address(text) or (count <= FEW and text not in KIND and not is_code(text))
    }


class Wording(NamedTuple):
    """What a test's questions look like: how many options they offer at most, the words that are the test's
    own, and those that name its people."""

    n_options: int
    own: set[str]
    names: set[str]

    @classmethod
    def of(cls, draft: Draft) -> "Wording":
        offered = [question.tally for question in draft.questions if not (question.typed or question.is_set)]
        frequent = [[label for label, count in tally.items() if count > FEW] for tally in offered]
        # One question with more answers than any other proves nothing, but two do.
        most = max([4, *map(len, frequent), *sorted(map(len, offered))[:-1]])
        texts = [
            *(question.stem for question in draft.questions),
            *(c for labels in frequent for c in labels),
        ]
        return cls(most, set(words(" ".join(set(texts)))), names_in(draft.people))

    def names_someone(self, text: str) -> bool:
        foreign = " ".join(word for word in text.split() if not self.own.issuperset(words(word)))
        return looks_like_name(foreign) or self.names.issuperset(words(foreign) or "-")


def own_words(question: Question, wording: Wording, is_coded: bool) -> set[str]:
    """The answers that are someone's own words: rare texts, unless they can be among the options offered."""
    rare, answered = rare_texts(question.answers) - set(question.options), sum(question.tally.values())
    if question.typed:
        return rare | {label for label, count in question.tally.items() if count <= FEW}
    if question.is_set and answered >= SMALL_CLASS:
        uses = Counter(part for label in question.answers.cells() for part in ticks(label))
        return {label for label in rare if any(uses[part] <= FEW for part in ticks(label))}
    is_unused = len(question.answers) >= SMALL_CLASS and answered <= FEW
    if is_coded or is_unused or (question.options and answered >= SMALL_CLASS):
        return rare
    others = set(question.labels) - rare
    offers_names = not others or any(map(looks_like_name, others))
    fewest = min((question.tally[label] for label in rare), default=0)
    has_surplus = answered >= SMALL_CLASS * fewest and len(question.labels) > wording.n_options
    rarest = {label for label in rare if has_surplus and question.tally[label] == fewest}
    return rarest | {c for c in rare if is_address(c) or (not offers_names and wording.names_someone(c))}


def quoted(column: Column, texts: Iterable[str], most: int = 8) -> str:
    """Some of a column's values, listed for a message. A rare text is given by its place instead."""
    rare = {text for text in rare_texts(column) if len(column) >= SMALL_CLASS or looks_like_name(text)}
    texts = set(texts)
    shown = [text or "(empty)" for text in sorted(texts - rare, key=natural)]
    places = column.where((texts & rare).__contains__).nonzero()[0]
    return listing([*shown, *(f"the text of person no. {place + 1}" for place in places)], most)
