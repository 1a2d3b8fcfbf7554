"""Each question's right answers: from the user's key, or from the file's own key or points.

An entry that matches no option is an error, unless it could be an option that nobody chose.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from difflib import SequenceMatcher
from typing import Any

import numpy as np

from foilscope.arrays import Floats
from foilscope.errors import InputError
from foilscope.notes import listing
from foilscope.readers.draft import DROPPED, Draft, Question
from foilscope.readers.items import find_items
from foilscope.readers.keyfile import DROP_WORDS, UNSCORED_WORDS, as_labels
from foilscope.readers.options import declare
from foilscope.readers.privacy import FEW, is_code, quoted
from foilscope.readers.settings import Entry, Settings
from foilscope.readers.table import Column, Role
from foilscope.readers.text import Matcher, fold, folded, letters_in, named, natural, number, ticks, unique
from foilscope.readers.typed import with_tolerance

# What a key may hold for an item that is not scored, and for one that gives everyone its points.
_NO_KEY = {"-", "--", "?", ".", "*", "x", "na", "n/a", "none", *UNSCORED_WORDS}
_FOR_ALL = {"all", "any", "everyone", "bonus", "credit", "full credit"}
_SEPARATORS = re.compile(r"\s*(?:[|;,/&+]|\bor\b|\band\b)\s*|\s+", re.IGNORECASE)

_STATED = "The file states the key of {items}."
_INFERRED = "The key of {items} is inferred from the points earned."
_EXTENDED = "Options beyond the stated key earned full points on {items}, and count as right too."
_UNKNOWN = "The points earned show no key for {items}. Give one with --rekey."
_UNEVEN = "The same answer earned different points on {items}; the majority decides."
# So many right answers of each of two kinds are needed to tell that the key changes down the file.
_FEWEST_IN_A_RUN = 8


def attach(draft: Draft, entries: Sequence[Entry]) -> Draft:
    """Give each question its entry's stem, options and labels, the labels still as the key spells them."""
    draft, places = find_items(draft, [entry.item for entry in entries])
    questions = list(draft.questions)
    for place, entry in zip(places, entries, strict=True):
        question = questions[place]
        if not question.key:
            questions[place] = _with_entry(declare(question, entry, draft), entry)
        elif folded(question.key) != folded(entry.labels):
            raise InputError(f"The key has two different entries for item {question.name}.")
    # A key's points replace the export's, so the export's total no longer holds.
    if any(entry.points is not None or entry.penalty for entry in entries):
        draft = draft.with_people(draft.people.without(draft.people.with_role(Role.GRADE)))
    return draft.having(questions)


def _with_entry(question: Question, entry: Entry) -> Question:
    # A word such as "drop" or "all" is an instruction only if it is none of the options.
    instructions = folded(entry.labels) - folded(question.labels)
    is_free = bool(instructions & _FOR_ALL)
    if entry.dropped or instructions & DROP_WORDS:
        question = replace(question, unusable=DROPPED)
    elif entry.labels:
        # An entry with a key insists that its column is an item, whatever the answers look like.
        question = replace(question, unusable="")
    if entry.points is not None or entry.penalty:
        worth = Column.constant(str(1 if entry.points is None else entry.points), len(question.answers))
        question = replace(question, possible=worth, earned=None, penalty=entry.penalty, credit=entry.credit)
    return replace(
        question,
        stem=entry.stem or question.stem,
        key=() if is_free else tuple(entry.labels),
        is_keyed=True,
        is_free=is_free,
        typed=entry.tolerance is not None,
        tolerance=entry.tolerance or 0.0,
        right=question.right if len(stated(question)) == 1 else None,
    )


def resolve(draft: Draft) -> Draft:
    """Spell each key as its options are spelt, and refuse entries that can be no option."""
    everywhere = {fold(label) for question in draft.questions for label in question.labels}
    questions, faults = [], []
    for question in draft.questions:
        labels = [found for text in question.key for found in _meant_by(text, question)]
        faults += [_fault(question, c) for c in labels if not _is_possible(c, question, everywhere)]
        marked = tuple(found for text in question.marked_key for found in _meant_by(text, question))
        credit = {_meant_by(text, question)[0]: points for text, points in question.credit.items()}
        question = replace(question, key=tuple(unique(labels)), marked_key=marked, credit=credit)
        questions.append(with_tolerance(question))
    faults = faults or _faults_of_foreign_key(questions, everywhere, len(draft))
    if faults:
        raise InputError(
            f"The key has entries that match no option: {listing(faults, 6)}. "
            "If an entry is right and nobody chose it, list the item's options in the key file."
        )
    return draft.having(questions)


def _fault(question: Question, label: str) -> str:
    return f"{label} for item {question.name} (its options are {quoted(question.answers, question.labels)})"


def _meant_by(text: str, question: Question) -> list[str]:
    """The options that an entry of a key means.

    The whole text is tried first, so that an option with a comma or a slash in it is not taken for two.
    """
    if label := _option(text, question):
        return [label]
    if question.is_set and "|" not in text:
        return [next((label for label in question.labels if ticks(label) == ticks(text)), text)]
    if fold(text) in _NO_KEY and (fold(text) not in ("none", "na", "n/a") or _is_coded(question)):
        return []
    if _is_coded(question) and not (question.typed or question.is_set):
        is_fraction = re.fullmatch(r"\d/\d", text) and not all(_option(c, question) for c in text.split("/"))
        parts = [text] if is_fraction else letters_in(text) or list(filter(None, _SEPARATORS.split(text)))
        return [_option(part, question) or _in_style(part, question) for part in parts] or [text]
    for separator in (r"\|", ";", " or ", ","):
        parts = [part.strip() for part in re.split(separator, text)]
        found = [_option(part, question) for part in parts]
        if len(parts) > 1 and (all(found) or (separator == r"\|" and (any(found) or question.is_set))):
            return [label for part in parts for label in _meant_by(part, question)]
    return [text]


def _option(text: str, question: Question) -> str | None:
    """The option that has this label, text or alias."""
    by_text = {words: label for label, words in [*question.texts.items(), *question.aliases.items()]}
    label = Matcher(question.labels, case_can_matter=True).find(text)
    return label or by_text.get(Matcher(by_text).find(text) or "")


def _is_coded(question: Question) -> bool:
    single = sum(len(label) == 1 and label.isalnum() for label in question.labels)
    return 2 * single > len(question.labels)


def _in_style(label: str, question: Question) -> str:
    """A code that nobody chose, in the case of the question's other letters or as a whole number."""
    if (value := number(label)) is not None and value.is_integer():
        return str(int(value))
    lower = any(other.islower() for other in question.labels if len(other) == 1)
    return label if len(label) > 1 else label.lower() if lower else label.upper()


def _is_possible(label: str, question: Question, everywhere: set[str]) -> bool:
    """Whether a label is an option, or could be one that nobody chose. `everywhere` has the test's labels."""
    labels = question.labels
    if label in labels or not labels or question.is_set or (question.typed and number(label) is not None):
        return True
    if question.closed:
        return False
    if _is_coded(question):
        return _extends_codes(fold(label), {fold(other) for other in labels}, everywhere)
    if len(label) == 1 and (label.isalpha() or all(number(other) is None for other in labels)):
        return any(len(other) == 1 for other in labels)
    return fold(label) in everywhere or not any(_is_slip(label, other) for other in labels)


def _extends_codes(label: str, own: set[str], everywhere: set[str]) -> bool:
    """Whether a code fits among a question's `own`: other items have it, or it is the next in order."""
    if len(label) > 1:
        is_next = label.isdecimal() and str(int(label) - 1) in everywhere
        return is_next or any(len(other) > 1 for other in own)
    alike = {other for other in everywhere if len(other) == 1 and other.isdigit() == label.isdigit()}
    is_usual = label in alike or label in "abcde012345" or {label, *own} in ({"t", "f"}, {"y", "n"})
    return bool(alike & own) and (is_usual or chr(ord(label) - 1) in alike)


def _is_slip(label: str, option: str) -> bool:
    """One letter off, or the same but for spaces and full stops. Other digits make another option."""
    label, option = fold(label), fold(option)
    if re.findall(r"\d+|[-+]", label) != re.findall(r"\d+|[-+]", option) or min(len(label), len(option)) < 3:
        return False
    blocks = SequenceMatcher(None, label, option, autojunk=False).get_matching_blocks()
    shared = sum(block.size for block in blocks)
    bare = {re.sub(r"[ .]", "", text) for text in (label, option)}
    return shared >= max(len(label), len(option), 4) - 1 or len(bare) == 1


def _faults_of_foreign_key(questions: list[Question], everywhere: set[str], n_persons: int) -> list[str]:
    """A key that counts from 0 where answers count from 1, or is another test's, often matches nothing."""
    unchosen = [(q, label) for q in questions if q.tally for label in q.key if label not in q.labels]
    foreign = Counter(fold(label) for _, label in unchosen if fold(label) not in everywhere)
    most = len(unchosen) >= max(3, len(questions) / 2)
    faults = [_fault(question, label) for question, label in unchosen if most or foreign[fold(label)] > 1]
    # In a small class, keys that nobody chose are no rarity.
    return faults if n_persons >= 20 else []


def key_binary_scores(draft: Draft) -> Draft:
    """Where there is no key and every answer is 0 or 1, these are scores, and 0 pools the wrong options."""
    if any(question.key or not set(question.labels) <= {"0", "1"} for question in draft.questions):
        return draft
    return draft.having(replace(q, options=("0", "1"), key=("1",), pooled="0") for q in draft.questions)


def amend(draft: Draft, settings: Settings) -> Draft:
    """The user's corrections for this run: a key replaced, or a further option counted as right."""
    questions, done = list(draft.questions), defaultdict(list)
    for changes, replacing in ((settings.rekey, True), (settings.accept, False)):
        pairs = _by_item(draft, changes)
        _, places = find_items(draft, list(pairs), "The correction")
        for place, labels in zip(places, pairs.values(), strict=True):
            old = questions[place]
            new = resolve(draft.having([replace(old, key=tuple(labels))])).questions[0].key
            key = new if replacing else tuple(unique([*old.key, *new]))
            questions[place] = replace(old, key=key, credited=tuple(set(old.credited) - set(labels)))
            was, now = (quoted(old.answers, shown) or "none" for shown in (old.key, key))
            done[f"As asked, the key of {{items}} is {now}; it was {was}."].append(old.name)
    return draft.having(questions).noting_items("key_changed", done)


def _by_item(draft: Draft, changes: Mapping[Any, Any]) -> dict[str, list[str]]:
    """The command splits ITEM=OPTION at the first equals sign, but an item named by its stem may hold one."""
    stems = [question.name for question in draft.questions if "=" in question.name]
    pairs: dict[str, list[str]] = defaultdict(list)
    for name, given in changes.items():
        for label in as_labels(given) or [""]:
            whole = f"{name}={label}".replace(" ", "")
            item = next((stem for stem in stems if whole.startswith(stem.replace(" ", "") + "=")), None)
            if item is not None and "=" not in str(name):
                label = label.split("=", item.count("="))[-1]
            pairs[item or str(name)] += as_labels(label)
    return pairs


def stated(question: Question) -> list[str]:
    """The different right answers on the file's rows. One that few rows have is a slip in those rows."""
    if question.right is None:
        return []
    tally = question.right.map(str.strip).tally()
    tally.pop("", None)
    common = [text for text, count in tally.items() if count > FEW or is_code(text)] or list(tally)
    same = ticks if question.is_set else fold
    return sorted({same(text): text for text in sorted(common, reverse=True)}.values())


def _shares(question: Question) -> Floats:
    """The points on each row, as a share of what it could earn there if that differs between rows."""
    assert question.earned is not None
    points = question.earned.numbers()
    if question.possible is None or question.possible.n_distinct < 2:
        return points
    possible = question.possible.numbers()
    return points / np.where(possible > 0, possible, np.nan) * question.possible.largest


def credited(question: Question, usual_worth: float = 0.0) -> tuple[list[str], bool]:
    """The answers that usually earned the most points, and whether a few people got other points for one.

    `usual_worth` is that of the test's other questions, for a file that does not give the points possible.
    """
    if question.earned is None:
        return [], False
    shares = _shares(question)
    rows = ~np.isnan(shares) & question.answered
    answers, points = question.answers.take(rows), shares[rows]
    # Sorted by answer and then by points, each answer's median stands in the middle of its run.
    middles = np.cumsum(answers.counts) - answers.counts // 2 - 1
    usual = points[np.lexsort((points, answers.codes))][middles]
    exceptions = int((points != usual[answers.codes]).sum())
    best = usual.max(initial=0)
    # Points that do not follow from the answer may be totals, or the question may vary.
    unrelated = exceptions > max(2, len(points) / 4)
    worth = 0 if question.possible is None else question.possible.largest
    # Where nobody chose the key, the best answers may have had a little for trying.
    partial = best < worth - 0.01 or (not worth and len(usual) > 1 and usual.min() == best < usual_worth)
    if unrelated or partial or best <= 0:
        return [], False
    return sorted(answers.values[usual == best], key=natural), exceptions > 0


def with_file_key(draft: Draft) -> Draft:
    """Each question with the key by which the file was marked. A key that the user gave takes its place."""
    if clashing := [question.name for question in draft.questions if len(stated(question)) > 1]:
        raise InputError(
            f"The key differs between rows on {named('item', clashing)}. Versions need a column that names "
            "them (--form), and a form map (--forms) has to bring their keys together."
        )
    worths = [q.earned.largest for q in draft.questions if q.earned is not None]
    usual_worth = float(np.median(worths)) if worths else 0.0
    questions, found = [], defaultdict(list)
    for question in draft.questions:
        given, (earning, uneven) = stated(question), credited(question, usual_worth)
        assumed = question.key if question.earned is None else ()
        question = replace(question, marked_key=tuple(earning or given or assumed))
        if not question.is_keyed:
            spelt = {*map(ticks, given), *(ticks(part) for label in given for part in ticks(label))}
            further = [label for label in earning if ticks(label) not in spelt]
            if given:
                found[_EXTENDED if further and not question.typed else _STATED].append(question.name)
            elif question.earned is not None:
                found[_INFERRED if earning else _UNKNOWN].append(question.name)
            if uneven:
                found[_UNEVEN].append(question.name)
            question = replace(question, key=(*given, *earning), credited=tuple(further))
        questions.append(question)
    doubts = {message: found.pop(message, []) for message in (_EXTENDED, _UNKNOWN, _UNEVEN)}
    return draft.having(questions).noting_items("key", found).noting_items("key_doubt", doubts)


def refuse_pasted(draft: Draft) -> None:
    """Exports pasted under one header show by right answers that change from one run of rows to the next."""
    if draft.versions and draft.versions.n_distinct > 1:
        return
    changing, starts = [], []
    for question in draft.questions:
        if question.earned is None or question.unusable:
            continue
        answers, points = question.answers, question.earned.numbers()
        rows = np.flatnonzero((points > 0) & (points == question.earned.largest) & answers.filled)
        right = answers.take(rows).map(lambda text: str(number(text) or fold(text)))
        switches = np.flatnonzero(np.diff(right.codes))
        others = len(rows) - right.counts.max(initial=0)
        if others >= max(_FEWEST_IN_A_RUN, 5 * len(switches)):
            changing.append(question.name)
            starts.append(rows[switches[0] + 1])
    if changing:
        row = draft.people.rows[min(starts)]
        raise InputError(
            f"The right answer to {named('item', changing)} changes near row {row}, "
            "as if exports of different questions were pasted under one header. Give each as a file of its "
            "own, or leave these items out with --ignore."
        )
