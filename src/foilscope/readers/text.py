"""When two texts are the same label, how labels sort, and how messages name them.

Texts are compared in four forms, each looser than the one before: `tidy`, `plain_typography`, `fold` and
`squash`. The same few labels recur in every column, so these functions remember their results.
"""

import html
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache

from foilscope.errors import InputError
from foilscope.notes import listing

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
_LETTERS = re.compile(r"[^\W\d_]+")
_GENOTYPE = re.compile(r"(?:(.)\1)+")
# Units whose prefix means something else in the other case: milli and mega, or bits and bytes.
_UNIT = re.compile(r"[mp]([a-z]|pa|hz|ev)|[kg]b")
_WRAPPED = re.compile(r"<(p|span|div)(?:\s[^<>]*)?>(.+)</\1>", re.IGNORECASE)
# Two letters are more often a symbol (Co, CO) than a word, apart from these.
_SHORT_WORDS = {"a", "an", "i", "it", "is", "in", "no", "on", "up", "ok", "to", "of", "or", "ja", "sí", "si"}


@lru_cache(maxsize=4096)
def tidy(text: str) -> str:
    """The label as it is shown: without stray spaces, line breaks or invisible characters."""
    return " ".join(_INVISIBLE.sub("", unicodedata.normalize("NFC", text)).split())


@lru_cache(maxsize=4096)
def plain_typography(text: str) -> str:
    """With one kind of dash and of quote. Superscripts stay, since x² is not x2."""
    return tidy(text).translate(_TYPOGRAPHY)


@lru_cache(maxsize=4096)
def fold(text: str) -> str:
    """In plain typography, and with one case."""
    return plain_typography(text).casefold()


def folded(texts: Iterable[str]) -> set[str]:
    """The set of the texts, each as `fold` gives it."""
    return set(map(fold, texts))


def unique(texts: Iterable[str]) -> list[str]:
    """The texts without repeats, in order of appearance."""
    return list(dict.fromkeys(texts))


def words(name: str) -> list[str]:
    """The words and numbers of a column's name, without accents: `SectionID_2` gives section, id, 2."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    bare = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", spaced))
    return re.findall(r"[^\W\d_]+|\d+", bare.casefold())


@lru_cache(maxsize=4096)
def squash(name: str) -> str:
    """A column's name as layouts compare it: `Student ID` and `student_id` give studentid."""
    return "".join(words(name))


@lru_cache(maxsize=4096)
def number(text: str) -> float | None:
    """The value of a plain number with a decimal point or comma, or None for any other text."""
    text = plain_typography(text)
    return float(text.replace(",", ".")) if len(text) < 40 and _NUMBER.fullmatch(text) else None


def letters_in(label: str) -> list[str]:
    """The letters of `AB`, `A;B` or `(a, b)`, and none of anything else."""
    if not re.fullmatch(r"\(?[a-j]([,;|/&+ ]*[a-j])+\)?", label, re.IGNORECASE):
        return []
    letters = re.findall(r"\w", label)
    return letters if len({letter.lower() for letter in letters}) == len(letters) else []


@lru_cache(maxsize=4096)
def ticks(label: str) -> frozenset[str]:
    """The parts of an answer that may be several, in no order."""
    return frozenset(map(fold, letters_in(label) or re.split(r"[,;|]", label))) - {""}


@lru_cache(maxsize=4096)
def natural(text: str) -> tuple:
    """A sort key that puts numbers first, by value, and Q2 before Q10."""
    value = number(text)
    parts = re.split(r"([0-9]{1,18})", fold(text))
    pieces = [int(part) if place % 2 else part for place, part in enumerate(parts)]
    return (value is None, value or 0.0, pieces, text)


def same_but_for_case(first: str, second: str) -> bool:
    """Whether case is only style, as in Left and left, and not meaning, as in Aa and aa or mW and MW."""
    first, second = plain_typography(first), plain_typography(second)
    if first == second or first.casefold() != second.casefold():
        return first == second
    runs = _LETTERS.findall(first)
    differing = {a.lower() for a, b in zip(runs, _LETTERS.findall(second), strict=False) if a != b}
    has_digit = any(map(str.isdigit, first))
    symbols = {run for run in differing if _GENOTYPE.fullmatch(run) or (has_digit and _UNIT.fullmatch(run))}
    if len(first) == 1 or any(len(run) > 2 for run in differing - symbols):
        return True
    in_prose = any(len(run) > 2 for run in runs) or first.isalpha()
    is_quantity = has_digit and "=" not in first
    return not symbols and ((in_prose and differing <= _SHORT_WORDS) or is_quantity)


@lru_cache(maxsize=4096)
def _as_number(text: str) -> str:
    """A workbook holds 25% as 0.25."""
    value = None if "," in text else number(text.removesuffix("%"))
    return tidy(text) if value is None else f"{value / (100 if text.endswith('%') else 1):.14g}"


class Matcher:
    """Finds the one label among `known` that a text means, trying the strictest comparison first.

    With `case_can_matter`, labels such as mW and MW do not match each other.
    """

    def __init__(self, known: Iterable[str], *, case_can_matter: bool = False) -> None:
        self._known, self._case_can_matter = list(known), case_can_matter
        self._indexes: dict[Callable[[str], str], dict[str, list[str]]] = {}

    def find(self, text: str) -> str | None:
        """The known label, or None if there is none or several fit equally well."""
        for form in (tidy, plain_typography, fold, _as_number) if self._known else ():
            if form not in self._indexes:
                self._indexes[form] = defaultdict(list)
                for label in self._known:
                    self._indexes[form][form(label)].append(label)
            found = self._indexes[form].get(form(text), [])
            if form is fold and self._case_can_matter:
                found = [label for label in found if same_but_for_case(label, text)]
            if found:
                return found[0] if len(set(found)) == 1 else None
        return None


def find_name(names: Sequence[str], asked: str) -> str | None:
    """The one of `names` that the user means by `asked`, which may lack its spaces or underscores."""
    alike = [name for name in names if squash(name) == squash(asked)]
    return Matcher(names).find(asked) or (alike[0] if len(alike) == 1 else None)


def select(names: Sequence[str], patterns: Iterable[str], *, strict: bool = True) -> list[str]:
    """The `names` that `patterns` choose: names, lists (Q1,Q2), ranges (Q1:Q30) or wildcards (Q*).

    With `strict`, a pattern that matches nothing is refused.
    """
    matcher, chosen = Matcher(names), []
    for pattern in patterns:
        for part in [pattern] if matcher.find(pattern) else pattern.split(","):
            found = _expand(names, matcher, part)
            if strict and not found:
                raise InputError(f"Nothing is named {tidy(part)}. The names are {listing(names, 20)}.")
            chosen += found
    return chosen


def _expand(names: Sequence[str], matcher: Matcher, pattern: str) -> list[str]:
    if name := matcher.find(pattern):
        return [name]
    ends = [matcher.find(end) for end in pattern.split(":")]
    if len(ends) == 2 and ends[0] and ends[1]:
        first, last = sorted([names.index(ends[0]), names.index(ends[1])])
        return list(names[first : last + 1])
    return [name for name in names if "*" in pattern and fnmatchcase(fold(name), fold(pattern))]


def made_distinct(names: Iterable[str]) -> list[str]:
    """Number the second and later uses of a name."""
    taken: dict[str, None] = {}
    for name in names:
        candidate, use = name, 1
        while candidate in taken:
            use += 1
            candidate = f"{name} ({use})"
        taken[candidate] = None
    return list(taken)


@lru_cache(maxsize=4096)
def unwrapped(cell: str) -> str:
    """Without the paragraph that an editor puts around a text. Inner tags may tell options apart."""
    inner = text = tidy(cell)
    while (found := _WRAPPED.fullmatch(inner)) and f"</{found[1]}>" not in found[2]:
        inner = found[2].strip()
    return text if inner == text else tidy(html.unescape(inner))


def shortened(text: str, most: int) -> str:
    """At most `most` characters, ending in three dots if any were cut."""
    return text if len(text) <= most else text[: most - 3] + "..."


def named(noun: str, names: Iterable[object]) -> str:
    """`item Q1` or `items Q1, Q2`. Names that are whole question texts are cut short."""
    texts = [shortened(str(name), 60) for name in names]
    most = 30 if sum(map(len, texts[:30])) < 400 else 5
    return f"{noun}{'' if len(texts) == 1 else 's'} {listing(texts, most)}"
