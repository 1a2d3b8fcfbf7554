"""The gate for text from a file's cells: what may reach `Responses`, a note or an error message.

Anyone can type a name into any cell, so text passes only for a reason: it is a code, the file or the user
declares it, the user chose its column, or so many people share it that it describes none of them.
"""

import re
from collections import Counter
from collections.abc import Iterable

from foilscope.notes import listing
from foilscope.readers.draft import KIND
from foilscope.readers.table import Column, Role, Table
from foilscope.readers.text import natural, words

# A text that no more than so many people gave is theirs alone.
FEW = 2
# In a smaller class even the options that a test offers are each chosen by few.
SMALL_CLASS = 10

_CODE = re.compile(r"\w|[A-Ja-j]([,;|/&+ ]*[A-Ja-j])+|\W{1,3}|[-+]?[\d.,/]{1,4}|(?i:none|n/?a)")
_ADDRESS = re.compile(r"[^@\s]@[^@\s]+\.[^\W\d]{2}")
_WORD = re.compile(r"(?![a-fA-F]+(?![^\W\d_]))(?<![^\W\d_])[^\W\d_]{3,}")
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
    """The words of the names and accounts in a file, without those that many share, such as a domain."""
    columns = people.with_role(Role.PRIVATE, Role.ACCOUNT)
    values = [value.partition("@")[0] for column in columns for value in column.values[:2000]]
    return {word for word in words(" ".join(values)) if len(word) > 2 and not word.isdigit()}


def telling_ids(column: Column) -> set[str]:
    """The ids that hold a word, unless it is a prefix that most share or the id is a program's token."""
    shared = Counter(word for value in column.sample for word in set(_WORD.findall(value)))
    prefixes = {word for word, count in shared.items() if count > max(1, len(column.sample) / 2)}
    if not _WORD.search("\n".join(column.values)):
        return set()
    tokens = [value for value in column.sample if _TOKEN.fullmatch(value)]
    length = len(tokens[0]) if 2 * len(tokens) > len(column.sample) and len({*map(len, tokens)}) == 1 else 0
    return {
        value
        for value in column.values
        if looks_like_name(value)
        or not (set(_WORD.findall(value)) <= prefixes or (len(value) == length and " " not in value))
    }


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


def quoted(column: Column, texts: Iterable[str], most: int = 8) -> str:
    """Some of a column's values, listed for a message. A rare text is given by its place instead."""
    rare = {text for text in rare_texts(column) if len(column) >= SMALL_CLASS or looks_like_name(text)}
    texts = set(texts)
    shown = [text or "(empty)" for text in sorted(texts - rare, key=natural)]
    places = column.where((texts & rare).__contains__).nonzero()[0]
    return listing([*shown, *(f"the text of person no. {place + 1}" for place in places)], most)
