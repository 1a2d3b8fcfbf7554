"""When two texts are the same label, how labels sort, and how messages name them.

Texts are compared in four forms, each looser than the one before:

    tidy              without stray spaces or invisible characters; this is the form that is shown
    plain_typography  also with one kind of dash and of quote
    fold              also in one case
    squash            only the letters and digits, without accents; this is for headings

The same few labels recur in every column, so these functions remember their results.
"""

import html
import re
import string
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache

import numpy as np
import pandas as pd

from foilscope.errors import InputError
from foilscope.notes import listing

# A longer text is no number. The limit keeps the pattern for numbers quick.
_LONGEST_NUMBER = 39

_INVISIBLE = re.compile("[\x00-\x08\x0e-\x1b\x7f\xad\u200b\u200e\u200f\u2060\ufeff]")
_TYPOGRAPHY = str.maketrans(
    dict.fromkeys("‐‑‒–—―−", "-")
    | dict.fromkeys("‘’‚‛′´", "'")
    | dict.fromkeys("“”„‟«»″", '"')
    | {"…": "..."}
    # The full-width letters and signs of East Asian keyboards.
    | {chr(code): chr(code - 0xFEE0) for code in range(0xFF01, 0xFF5F)}
)
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d{1,2})?", re.IGNORECASE | re.ASCII)
_WORD = re.compile(r"[^\W\d_]+")
_SEVERAL_LETTERS = re.compile(r"\(?[a-j]([,;|/&+ ]*[a-j])+\)?", re.IGNORECASE)
_OUTER_TAG = re.compile(r"<(?P<tag>p|span|div)(?:\s[^<>]*)?>(?P<inner>.+)</(?P=tag)>", re.IGNORECASE)
_FORMATTING_TAG = re.compile(r"</?(p|b|i|em|strong|span|div|br)(\s[^<>]*)?/?>")
# Pairs of equal letters, as in the genotypes Aa and AaBb once they are in lower case.
_GENOTYPE = re.compile(r"(?:(.)\1)+")
# Units whose prefix means something else in the other case: milli and mega, or bits and bytes.
_UNIT = re.compile(r"[mp]([a-z]|pa|hz|ev)|[kg]b")
# One or two letters are more often a symbol (Co, CO) than a word, apart from these.
_SHORT_WORDS = {"a", "an", "i", "it", "is", "in", "no", "on", "up", "ok", "to", "of", "or", "ja", "sí", "si"}

_remembered = lru_cache(maxsize=4096)


# The forms of a text.


def cell_text(value: object) -> str:
    """Return a cell of any type as text. A number stored as 3.0 is the label 3, and a missing value is ""."""
    if isinstance(value, str):
        return str(value)
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, float | np.floating) and value.is_integer():
        return str(int(value))
    return "" if pd.isna(value) is True else str(value)


@_remembered
def tidy(text: str) -> str:
    """Return the text as it is shown: without stray spaces, line breaks or invisible characters."""
    visible = _INVISIBLE.sub("", unicodedata.normalize("NFC", text))
    return " ".join(visible.split())


def as_labels(value: object) -> list[str]:
    """Return one value, or a collection of them, as tidied labels without the empty ones."""
    values = value if isinstance(value, list | tuple | set | frozenset | np.ndarray) else [value]
    labels = [tidy(cell_text(each)) for each in values]
    return [label for label in labels if label]


@_remembered
def plain_typography(text: str) -> str:
    """Return the tidied text with one kind of dash and of quote. Superscripts stay, since x² is not x2."""
    return tidy(text).translate(_TYPOGRAPHY)


@_remembered
def fold(text: str) -> str:
    """Return the text in plain typography and in one case."""
    return plain_typography(text).casefold()


def folded(texts: Iterable[str]) -> set[str]:
    """Return the set of the texts, each as `fold` gives it."""
    return set(map(fold, texts))


def words(text: str) -> list[str]:
    """Return the words and numbers of a text, without accents: `SectionID_2` gives section, id and 2."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text)
    unaccented = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", spaced))
    return re.findall(r"[^\W\d_]+|\d+", unaccented.casefold())


@_remembered
def squash(heading: str) -> str:
    """Return a heading as layouts compare it: `Student ID` and `student_id` both give studentid."""
    return "".join(words(heading))


@_remembered
def without_outer_tags(cell: str) -> str:
    """Return a text without the HTML paragraph that an editor puts around it.

    Inner tags stay, since they may tell options apart.
    """
    text = inner = tidy(cell)
    while match := _OUTER_TAG.fullmatch(inner):
        if f"</{match['tag']}>" in match["inner"]:
            break
        inner = match["inner"].strip()
    return text if inner == text else tidy(html.unescape(inner))


@_remembered
def without_formatting(cell: str) -> str:
    """Return a text without HTML tags for paragraphs or emphasis. Others stay: x<sup>2</sup> is not x2."""
    return tidy(html.unescape(_FORMATTING_TAG.sub("", cell)))


# What a text holds.


@_remembered
def parse_number(text: str) -> float | None:
    """Return the value of a plain number with a decimal point or comma, or None for any other text."""
    text = plain_typography(text)
    if len(text) > _LONGEST_NUMBER or not _NUMBER.fullmatch(text):
        return None
    return float(text.replace(",", "."))


def numbers_among(labels: Iterable[str]) -> dict[str, float]:
    """Return the value of each of the `labels` that is a number."""
    values = {label: parse_number(label) for label in labels}
    return {label: value for label, value in values.items() if value is not None}


def ticked_letters(answer: str) -> list[str]:
    """Return the different letters of an answer such as `AB`, `A;B` or `(a, b)`, and none of any other."""
    if not _SEVERAL_LETTERS.fullmatch(answer):
        return []
    letters = re.findall(r"\w", answer)
    return letters if len(folded(letters)) == len(letters) else []


@_remembered
def answer_set(answer: str) -> frozenset[str]:
    """Return the folded parts of an answer that may be several, so that `A,C` and `CA` compare as equal."""
    parts = ticked_letters(answer) or re.split(r"[,;|]", answer)
    return frozenset(folded(parts) - {""})


@_remembered
def natural_order(text: str) -> tuple[bool, float, list[str | int], str]:
    """Return a sort key that puts numbers first, by value, and Q2 before Q10."""
    value = parse_number(text)
    pieces: list[str | int] = []
    for position, piece in enumerate(re.split(r"([0-9]{1,18})", fold(text))):
        # The split gives text and digits in turn.
        pieces.append(int(piece) if position % 2 else piece)
    return value is None, value or 0.0, pieces, text


# Matching one text with another.


def differ_only_in_style(first: str, second: str) -> bool:
    """Return whether two labels that differ in case, and fold alike, mean the same.

    That holds for Left and left, but not for the genotypes Aa and aa, the units mW and MW, or CO and Co.
    """
    first, second = plain_typography(first), plain_typography(second)
    if len(first) == 1:
        return True

    first_words = _WORD.findall(first)
    word_pairs = zip(first_words, _WORD.findall(second), strict=False)
    differing = {word.lower() for word, other in word_pairs if word != other}
    has_digit = any(map(str.isdigit, first))
    symbols = set(filter(_GENOTYPE.fullmatch, differing))
    if has_digit:
        symbols.update(filter(_UNIT.fullmatch, differing))

    # If a real word differs in case too, the case of the whole label was not typed with care.
    if any(len(word) > 2 for word in differing - symbols):
        return True
    if symbols:
        return False
    is_prose = first.isalpha() or any(len(word) > 2 for word in first_words)
    is_quantity = has_digit and "=" not in first
    return is_quantity or (is_prose and differing <= _SHORT_WORDS)


@_remembered
def _by_value(text: str) -> str:
    """Return a number in one spelling, and any other text tidied. A workbook holds 25% as 0.25."""
    value = None if "," in text else parse_number(text.removesuffix("%"))
    if value is None:
        return tidy(text)
    if text.endswith("%"):
        value /= 100
    return f"{value:.14g}"


class Matcher:
    """Finds the one known label that a text means, trying the strictest comparison first.

    known            the labels to choose from
    case_can_matter  whether labels such as mW and MW must not match each other
    """

    def __init__(self, known: Iterable[str], *, case_can_matter: bool = False) -> None:
        self._known = list(known)
        self._case_can_matter = case_can_matter
        self._indexes: dict[Callable[[str], str], dict[str, list[str]]] = {}

    def find(self, text: str) -> str | None:
        """Return the known label that `text` means, or None if there is none or several fit equally well."""
        for form in (tidy, plain_typography, fold, _by_value):
            matches = self._index(form).get(form(text), [])
            if form is fold and self._case_can_matter:
                matches = [label for label in matches if differ_only_in_style(label, text)]
            if matches:
                return matches[0] if len(set(matches)) == 1 else None
        return None

    def _index(self, form: Callable[[str], str]) -> dict[str, list[str]]:
        """Return the known labels by their `form`. Most texts match at once, so each is built on demand."""
        if form not in self._indexes:
            self._indexes[form] = defaultdict(list)
            for label in self._known:
                self._indexes[form][form(label)].append(label)
        return self._indexes[form]


def find_name(names: Sequence[str], asked: str) -> str | None:
    """Return the one of `names` that the user means by `asked`, which may lack its spaces or underscores."""
    if name := Matcher(names).find(asked):
        return name
    alike = [name for name in names if squash(name) == squash(asked)]
    return alike[0] if len(alike) == 1 else None


def select(names: Sequence[str], patterns: Iterable[str], *, strict: bool = True) -> list[str]:
    """Return the names that the patterns choose.

    names     the names to choose from, in their order
    patterns  names, lists (Q1,Q2), ranges (Q1:Q30) or wildcards (Q*)
    strict    whether to refuse a pattern that matches nothing
    """
    matcher = Matcher(names)
    chosen = []
    for pattern in patterns:
        # A name may hold a comma of its own.
        parts = [pattern] if matcher.find(pattern) else pattern.split(",")
        for part in parts:
            matches = _names_matching(part, names, matcher)
            if strict and not matches:
                raise InputError(f"Nothing is named {tidy(part)}. The names are {listing(names, 20)}.")
            chosen += matches
    return chosen


def _names_matching(pattern: str, names: Sequence[str], matcher: Matcher) -> list[str]:
    """Return the names that one name, range or wildcard stands for."""
    if name := matcher.find(pattern):
        return [name]
    ends = [matcher.find(end) for end in pattern.split(":")]
    if len(ends) == 2 and ends[0] and ends[1]:
        first, last = sorted([names.index(ends[0]), names.index(ends[1])])
        return list(names[first : last + 1])
    if "*" in pattern:
        return [name for name in names if fnmatchcase(fold(name), fold(pattern))]
    return []


# Lists of names.


def unique(texts: Iterable[str]) -> list[str]:
    """Return the texts without repeats, in order of appearance."""
    return list(dict.fromkeys(texts))


def first_labels(count: int, like: str, first_number: int = 1) -> tuple[str, ...]:
    """Return `count` labels of the same kind as `like`: letters, or numbers from `first_number`."""
    if like.isdecimal():
        return tuple(map(str, range(first_number, first_number + count)))
    letters = string.ascii_uppercase if like.isupper() else string.ascii_lowercase
    return tuple(letters[:count])


def made_distinct(names: Iterable[str]) -> list[str]:
    """Return the names with the second and later uses of each numbered, as in `Q1 (2)`."""
    taken: dict[str, None] = {}
    for name in names:
        candidate = name
        n_uses = 1
        while candidate in taken:
            n_uses += 1
            candidate = f"{name} ({n_uses})"
        taken[candidate] = None
    return list(taken)


def shortened(text: str, most: int) -> str:
    """Return at most `most` characters of `text`, ending in three dots if any were cut."""
    return text if len(text) <= most else text[: most - 3] + "..."


def mention(noun: str, names: Iterable[object]) -> str:
    """Return `item Q1` or `items Q1, Q2` for a message, given the `noun` item and the `names`."""
    texts = [shortened(str(name), 60) for name in names]
    # Names that are whole question texts would swamp the message, so fewer of those are listed.
    are_short = sum(map(len, texts[:30])) < 400
    plural = "" if len(texts) == 1 else "s"
    return f"{noun}{plural} {listing(texts, 30 if are_short else 5)}"
