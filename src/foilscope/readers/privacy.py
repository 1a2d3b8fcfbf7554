"""The gate for text from a file's cells: what may reach `Responses`, a note or an error message.

Anyone can type a name into any cell, so text passes only for a reason: it is a code, the file or the user
declares it, the user chose its column, or so many people share it that it describes none of them.
"""

import re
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
