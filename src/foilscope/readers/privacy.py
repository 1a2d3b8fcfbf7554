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
# A program's identifier: Qualtrics's, or a long mixture of letters and digits.
_TOKEN = re.compile(r"R_\w+|(?=.*\d[A-Za-z]+\d)[\w-]{8,}")
_TWO_CAPITALISED = re.compile(r"([^\W\d_]{2,})\.?(?: and |[ ,;/&+_-]+)(?=([^\W\d_]{2,}))")


def is_code(text: str) -> bool:
    """A letter, a few letters ticked together, a sign or a short number."""
    return _CODE.fullmatch(text) is not None


def is_address(text: str) -> bool:
    """Whether a text holds an e-mail address."""
    return _ADDRESS.search(text) is not None


def looks_like_name(text: str) -> bool:
    """Whether a text holds an e-mail address, or two capitalised words in a row."""
    pairs = _TWO_CAPITALISED.findall(text)
    return is_address(text) or any(first.istitle() and second.istitle() for first, second in pairs)


def names_in(people: Table) -> set[str]:
    """The words of the names and accounts in a file."""
    columns = people.with_role(Role.PRIVATE, Role.ACCOUNT)
    text = " ".join(value.partition("@")[0] for column in columns for value in column.values[:1000])
    return set(words(" ".join(set(re.findall(r"[^\W\d]{3,}", text)))))


def telling_ids(column: Column) -> set[str]:
    """The ids that hold a word, unless it is a prefix that most share or the id is a program's token."""
    uses = Counter(word for value in column.sample for word in set(_WORD.findall(value)))
    prefixes = {word for word, count in uses.items() if count > max(1, len(column.sample) / 2)}
    # One search of all the ids together clears a million plain ones at once.
    joined = "\n".join(column.values)
    if "@" not in joined and " " not in joined and set(re.findall(r"[^\d\n._-]{3,}", joined)) <= prefixes:
        return set()
    tokens = [value for value in column.sample if _TOKEN.fullmatch(value)]
    are_tokens = len(tokens) > len(column.sample) / 2 and len(set(map(len, tokens))) == 1
    token_length = len(tokens[0]) if are_tokens else 0
    worded = {value for value in column.values if not prefixes.issuperset(_WORD.findall(value))}
    harmless = {
        value for value in worded if len(value) == token_length and " " not in value and not value.isalpha()
    }
    return worded.union(filter(looks_like_name, column.values)) - harmless


def background(column: Column, names: set[str]) -> Column:
    """A column on people that nobody chose, in which each value that may name someone is given a number.

    `names` are the words of the file's own columns of names, as `names_in` gives them.
    """
    texts = [value for value in column.values if value and not is_code(value)]
    # Groups of a few people each are often named after their members.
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
    """What a test's questions look like.

    n_options  the most options that a question offers
    own        the words of the stems and of the options that many chose
    names      the words of the people's names
    """

    n_options: int
    own: set[str]
    names: set[str]

    @classmethod
    def of(cls, draft: Draft) -> "Wording":
        """From the draft's questions that offer options."""
        offered = [question.tally for question in draft.questions if not (question.typed or question.is_set)]
        frequent = [[label for label, count in tally.items() if count > FEW] for tally in offered]
        # One question with more answers than any other proves nothing, but two do.
        n_options = max([4, *map(len, frequent), *sorted(map(len, offered))[:-1]])
        texts = {question.stem for question in draft.questions}.union(*frequent)
        return cls(n_options, set(words(" ".join(texts))), names_in(draft.people))

    def names_someone(self, text: str) -> bool:
        """Whether the words of `text` that are not the test's own look like a name, or are a known one."""
        foreign = " ".join(word for word in text.split() if not self.own.issuperset(words(word)))
        return looks_like_name(foreign) or bool(words(foreign) and self.names.issuperset(words(foreign)))


def own_words(question: Question, wording: Wording, is_coded: bool) -> set[str]:
    """The answers that are someone's own words: rare texts, unless they can be among the options offered.

    `is_coded` says that the question's options are letters or digits.
    """
    rare = rare_texts(question.answers) - set(question.options)
    is_class = question.n_answered >= SMALL_CLASS
    if question.typed:
        return rare | {label for label, count in question.tally.items() if count <= FEW}
    if question.is_set and is_class:
        uses = Counter(part for label in question.answers.cells() for part in ticks(label))
        return {label for label in rare if any(uses[part] <= FEW for part in ticks(label))}
    is_unused = len(question.answers) >= SMALL_CLASS and question.n_answered <= FEW
    if is_coded or is_unused or (question.options and is_class):
        return rare

    # Among options in words, a rare text goes if it names someone, unless the question is about names.
    others = set(question.labels) - rare
    offers_names = not others or any(map(looks_like_name, others))
    naming = {text for text in rare if is_address(text) or (not offers_names and wording.names_someone(text))}
    # The rarest texts also go if they give the question more options than any other has.
    fewest = min((question.tally[label] for label in rare), default=0)
    has_surplus = question.n_answered >= SMALL_CLASS * fewest and len(question.labels) > wording.n_options
    return naming | {label for label in rare if has_surplus and question.tally[label] == fewest}


def quoted(column: Column, texts: Iterable[str], most: int = 8) -> str:
    """At most `most` of a column's `texts`, listed for a message. A rare one is given by its place."""
    rare = {text for text in rare_texts(column) if len(column) >= SMALL_CLASS or looks_like_name(text)}
    texts = set(texts)
    shown = [text or "(empty)" for text in sorted(texts - rare, key=natural)]
    places = column.where((texts & rare).__contains__).nonzero()[0]
    return listing([*shown, *(f"the text of person no. {place + 1}" for place in places)], most)
