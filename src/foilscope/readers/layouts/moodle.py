"""Moodle's Responses report: `Response n` for each slot, and optionally `Question n` and `Right answer n`."""

import re
from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np

from foilscope.errors import InputError
from foilscope.readers.draft import NOT_SHOWN, Draft, Naming, Question, pivot
from foilscope.readers.settings import Settings
from foilscope.readers.table import Column, Table, stack
from foilscope.readers.text import fold, level, made_distinct, natural, tidy

_RESPONSE = "(?:response|respuesta|antwort|reponse|resposta)#"
_QUESTION = "(?:question|pregunta|frage|questao)#"
_RIGHT = "(?:rightanswer|respuestacorrecta|richtigeantwort|reponsecorrecte|bonnereponse|respostacorreta)#"
_UNFINISHED = {"in progress", "overdue", "never submitted", "not started", "-"}
_HOW = "In Results > Responses, tick question text and right answer under 'Show the', and download again."

Slots = dict[int, Column]
# A question as every student saw it: its stem and its options, sorted.
Identity = tuple[str, tuple[str, ...]]


def recognises(table: Table) -> bool:
    signs = table.matching(r"state|status|surname|lastname|emailaddress|startedon|grade\d+")
    return bool(
        table.numbered(_RESPONSE) and (table.numbered(_QUESTION) or table.numbered(_RIGHT) or signs[1:])
    )


def read(table: Table, settings: Settings) -> Draft:
    responses, texts, rights = (table.numbered(part) for part in (_RESPONSE, _QUESTION, _RIGHT))
    people = table.without([*responses.values(), *texts.values(), *rights.values()])
    responses, texts, rights = (
        {n: c.map(_cell) for n, c in part.items()} for part in (responses, texts, rights)
    )
    doubts = [] if rights or settings.key or settings.expect else ["holds no right answers"]
    if responses and texts.keys() >= responses.keys():
        questions, naming = _by_text(responses, texts, rights)
    else:
        questions, naming = [_by_slot(n, column, rights.get(n)) for n, column in responses.items()], "numbers"
        doubts.append("cannot show whether a slot drew random questions")
    if doubts:
        people = people.noting("export", f"This export {', and '.join(doubts)}. {_HOW}")
    state = table.find("state", "status")
    excluded = {} if state is None else {"not submitted": state.where(lambda cell: fold(cell) in _UNFINISHED)}
    return Draft(
        questions,
        people,
        excluded,
        naming,
        shuffled=naming == "identities",
        joiner="; ",
        attempts="oldest first",
    )


def _cell(text: str) -> str:
    # A line break ends the stem and each option.
    text = tidy(re.sub(r"\s*[\r\n]\s*([:;] )", r"\1", text))
    return "" if text == "-" else text


def _by_slot(slot: int, answers: Column, right: Column | None) -> Question:
    if right is not None and len({*map(_as_set, right.sample)}) > 1:
        raise InputError(f"Slot {slot} holds different questions for different students. {_HOW}")
    return _described(Question(str(slot), answers, right=right), ("", ()))


def _by_text(responses: Slots, texts: Slots, rights: Slots) -> tuple[list[Question], Naming]:
    """Items go by their slots' numbers if every slot holds one question, and otherwise by their stems."""
    slots, n_rows = list(responses), len(next(iter(responses.values())))
    answers, asked = (stack([part[n] for n in slots]) for part in (responses, texts))
    right = stack([rights.get(n) or Column.constant("", n_rows) for n in slots])
    identities = _identities(asked, answers, right)
    in_slot = {n: {identities[text] for text in texts[n].values if text} for n in slots}
    if all(len(found) == 1 for found in in_slot.values()):
        shown = {n: responses[n].put(~texts[n].filled, NOT_SHOWN) for n in slots}
        return [
            _described(Question(str(n), shown[n], right=rights.get(n)), *in_slot[n]) for n in slots
        ], "numbers"
    ordered = sorted(set(identities.values()))
    names = dict(zip(ordered, made_distinct(stem for stem, _ in ordered), strict=True))
    items = asked.map(lambda text: names[identities[text]] if text else "")
    questions = pivot(
        n_rows, np.tile(np.arange(n_rows), len(slots)), items, Question("", answers, right=right)
    )
    by_name = {name: identity for identity, name in names.items()}
    return [_described(question, by_name[question.name]) for question in questions], "identities"


def _as_set(answer: str) -> frozenset[str]:
    return frozenset(fold(answer).split("; "))


def _identities(asked: Column, answers: Column, right: Column) -> dict[str, Identity]:
    """Split each text at the colon that ends its stem.

    Stems and options may hold colons too. The true split leaves every answer given among the options, and
    is shared by the texts of students who saw other orders.
    """
    given: dict[str, set[str]] = defaultdict(set)
    for column in (answers, right):
        for text, answer in set(zip(asked.cells(), column.cells(), strict=True)):
            given[text] |= _as_set(answer) - {""}
    splits = {text: _splits(text, given[text]) for text in sorted(asked.values) if text}
    spelling = {_levelled(split): split for found in reversed(splits.values()) for split in found}
    splits = {text: [spelling[_levelled(split)] for split in found] for text, found in splits.items()}
    shared = Counter(split for found in splits.values() for split in found)
    return {text: max(reversed(found), key=shared.__getitem__) for text, found in splits.items()}


def _levelled(identity: Identity) -> Identity:
    return fold(identity[0]), tuple(sorted(map(level, identity[1])))


def _splits(text: str, given: set[str]) -> list[Identity]:
    found = [
        (text[: colon.start()].strip(), text[colon.end() :].split("; ")) for colon in re.finditer(": ", text)
    ]
    return [
        (stem, tuple(sorted(map(str.strip, options))))
        for stem, options in found
        if len(options) > 1 and given <= {*map(fold, options)}
    ] or [(text, ())]


def _described(question: Question, identity: Identity) -> Question:
    stem, pieces = identity
    rights = question.right.sample if question.right else []
    given = [*question.tally, *rights]
    several = [answer for answer in given if "; " in answer and _is_several(answer, given, pieces)]
    if set(several) & set(rights) or (several and not rights):
        return replace(question, stem=stem, is_set=True)
    if len({*map(fold, rights)}) > 1:
        return replace(question, stem=stem, unusable="the right answer differs between students", right=None)
    whole = {fold(answer): answer for answer in given if "; " in answer and answer not in several}
    rest = Counter(pieces) - Counter(piece for answer in whole.values() for piece in answer.split("; "))
    options = sorted(filter(None, [*rest, *whole.values()]), key=natural) if pieces else []
    return replace(question, stem=stem, options=tuple(options))


def _is_several(answer: str, given: list[str], pieces: tuple[str, ...]) -> bool:
    """An option with a semicolon in it is always given whole: no part of it turns up in another answer."""
    listed = Counter(map(fold, pieces))
    once = {part for part in _as_set(answer) if listed[part] <= 1}
    return any(once & _as_set(other) for other in given if fold(other) != fold(answer))
