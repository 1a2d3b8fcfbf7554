"""Which cells hold no single option, and of what kind each is."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from foilscope.errors import InputError
from foilscope.notes import listing
from foilscope.readers.draft import KIND, MARK, NOT_SHOWN, Draft, Question
from foilscope.readers.table import Column, Role
from foilscope.readers.text import Matcher, counted, fold, natural, squash, tidy
from foilscope.responses import Missing

_KINDS = {
    Missing.BLANK: "blank omit omitted skipped unanswered noanswer noresponse notanswered missing",
    Missing.MULTIPLE: "multiple mult multi several multiplemarks severalmarks doublemark",
    Missing.INVALID: "invalid spoilt spoiled",
    Missing.NOT_REACHED: "notreached",
    Missing.NOT_SHOWN: "notshown notadministered notpresented notseen",
}
_BY_NAME = {name: kind for kind, names in _KINDS.items() for name in names.split()}
WORDING = {
    Missing.BLANK: "blank",
    Missing.MULTIPLE: "several marks",
    Missing.INVALID: "invalid",
    Missing.NOT_REACHED: "not reached",
    Missing.NOT_SHOWN: "not shown",
}
_SIGNS = dict.fromkeys([".", "-", "--", "_", "nan"], Missing.BLANK) | {
    "*": Missing.MULTIPLE,
    "?": Missing.INVALID,
}
_ERROR_CELL = re.compile(r"#(n/a|div/0!|value!|ref!|name\?|null!|num!)")
_CUSTOMARY = {"-7", "-8", "-9", "77", "88", "97", "98", "99", "-77", "-88", "-98", "-99", "999", "-999"}
_NOT_AVAILABLE = {"na", "n/a", "null", "<na>"}
LETTERS = "abcdefghij"


def kind_named(label: str) -> Missing | None:
    """The kind of missing answer that a label such as `Not reached` names."""
    return _BY_NAME.get(squash(label))


def parse_codes(codes: Mapping[object, object] | Iterable[object]) -> dict[str, Missing]:
    """From `{"9": "invalid"}` or `["8,9", "N=not-reached"]`. The code `empty` stands for an empty cell."""
    if isinstance(codes, Mapping):
        pairs = [(str(code), kind) for code, kind in codes.items()]
    else:
        entries = [entry.partition("=") for text in codes for entry in str(text).split(",")]
        pairs = [(code, kind or "blank") for code, _, kind in entries]
    parsed = {}
    for code, given in pairs:
        kind = given if isinstance(given, Missing) else kind_named(str(given))
        if kind is None:
            raise InputError(
                f"{given} is no kind of missing answer. The kinds are {listing(WORDING.values())}."
            )
        parsed["" if fold(code) == "empty" else tidy(code)] = kind
    return parsed


@dataclass(frozen=True)
class _Habits:
    """How the file as a whole writes its answers."""

    protected: set[str]
    leaves_cells_empty: bool
    all_coded: bool
    widespread: set[str]
    written_by_program: bool


def mark_missing(draft: Draft, codes: Mapping[str, Missing], key_labels: Iterable[str]) -> Draft:
    """The user's codes first, then the signs that files commonly use. A key is never taken for a sign."""
    matcher = Matcher(codes)
    questions = [_with_codes(question, matcher, codes) for question in draft.questions]
    if given := [f"{code or 'empty cells'} as {WORDING[kind]}" for code, kind in codes.items()]:
        draft = draft.noting("missing_codes", f"As asked, read {listing(given, 20)}.")
    habits = _habits([q for q in questions if not q.unusable], key_labels, bool(draft.joiner))
    marked, found = [], defaultdict(list)
    for question in questions:
        signs = {} if question.unusable else _signs(question, habits)
        marked.append(question.recode({label: MARK[kind] for label, kind in signs.items()}))
        for label, kind in signs.items():
            found[f"Read {label} as {WORDING[kind]} on {{items}}."].append(question.name)
    return draft.having(marked).noting_items("missing_codes", dict(sorted(found.items())))


def _with_codes(question: Question, matcher: Matcher, codes: Mapping[str, Missing]) -> Question:
    def marked(label: str) -> str:
        code = matcher.find(label)
        return label if code is None else MARK[codes[code]]

    if question.unusable or not codes:
        return question
    options = tuple(label for label in question.options if matcher.find(label) is None)
    return replace(question, answers=question.answers.map(marked), options=options)


def _habits(questions: list[Question], key_labels: Iterable[str], written_by_program: bool) -> _Habits:
    uses = Counter(label for question in questions for label in {*map(fold, question.tally)})
    return _Habits(
        protected={fold(label) for label in key_labels},
        leaves_cells_empty=any("" in question.answers.values for question in questions),
        all_coded=sum(map(_is_coded, questions)) >= 0.9 * len(questions),
        widespread={label for label, count in uses.items() if count >= 3 and 2 * count >= len(questions)},
        written_by_program=written_by_program,
    )


def _is_coded(question: Question) -> bool:
    """Whether the options are single letters or digits, next to which a sign or a word stands out."""
    if question.options:
        return all(len(label) == 1 for label in question.options)
    plain = {
        label: n
        for label, n in question.tally.items()
        if fold(label) not in {*_SIGNS, *_NOT_AVAILABLE, *_CUSTOMARY}
    }
    single = sum(count for label, count in plain.items() if len(label) == 1 and label.isalnum())
    return "+" not in plain and 2 * single >= sum(plain.values())


def _signs(question: Question, habits: _Habits) -> dict[str, Missing]:
    if habits.written_by_program:
        return {}
    declared = {fold(label) for label in question.options} | habits.protected
    coded, tally = _is_coded(question), question.tally
    answered = sum(tally.values())
    kinds = {
        label: _sign(fold(label), coded, count / answered, habits)
        for label, count in tally.items()
        if fold(label) not in declared
    }
    return {label: kind for label, kind in kinds.items() if kind is not None}


def _sign(label: str, coded: bool, share: float, habits: _Habits) -> Missing | None:
    if _ERROR_CELL.fullmatch(label) or (coded and label in ("inf", "-inf", "infinity")):
        return Missing.INVALID
    if label == "<unanswered>" or (label in ("na", "nan", "-99") and label in habits.widespread):
        return Missing.BLANK
    if not coded:
        return None
    if label in _NOT_AVAILABLE:
        # A file that leaves blanks empty has no use for NA, unless it is an option.
        is_option = habits.leaves_cells_empty and share >= 0.05 and label not in habits.widespread
        return None if is_option else Missing.BLANK
    if label in _CUSTOMARY:
        return Missing.BLANK if habits.all_coded else None
    return _SIGNS.get(label) or kind_named(label)


def mark_not_shown(draft: Draft) -> Draft:
    """In a table with a column per item, tell empty cells that were never asked from those left blank."""
    empty = [question.answers.tally().get("", 0) for question in draft.questions]
    in_use = [count for count in empty if count < len(draft)]
    if 2 * sum(in_use) > len(draft) * len(in_use) and len(draft) >= 30:
        return draft.having(question.recode({"": NOT_SHOWN}) for question in draft.questions).noting(
            "not_shown",
            "Most cells are empty, so empty cells count as not shown. To count them as blank, give --missing empty=blank.",
        )
    for column in draft.people.columns:
        if column.role in (Role.VERSION, Role.GROUP, Role.OCCASION) and 1 < len(column.values) <= 1000:
            draft = _unseen_by_groups(draft, column)
    return draft


def _unseen_by_groups(draft: Draft, groups: Column) -> Draft:
    smallest = 1 if groups.role is Role.VERSION else 10
    questions, changed = [], []
    for question in draft.questions:
        unseen = np.zeros(len(groups.values), dtype=bool)
        if "" in question.answers.values and question.tally:
            answered = ~question.answers.where(KIND.__contains__)
            unseen = (groups.counts >= smallest) & ~np.bincount(
                groups.codes[answered], minlength=len(unseen)
            ).astype(bool)
        if unseen.any():
            rows = unseen[groups.codes] & ~question.answers.filled
            question = replace(question, answers=question.answers.put(rows, NOT_SHOWN))
            changed.append(question.name)
        questions.append(question)
    message = f"Where a whole {groups.name} has no answer, the cells count as not shown: {{items}}."
    return draft.having(questions).noting_items("not_shown", {message: changed})


def note_rare_codes(draft: Draft) -> Draft:
    """Point out digits that look like a scanner's or an agency's codes. They stay options."""
    questions = [q for q in draft.questions if q.tally and not q.closed and all(map(str.isdecimal, q.tally))]
    rare: dict[str, list[int]] = defaultdict(list)
    common = set()
    for question in questions:
        answered = sum(question.tally.values())
        for label, count in question.tally.items():
            if count <= max(1, 0.02 * answered) and label not in question.key:
                rare[label].append(count)
            else:
                common.add(label)
    if not common or any(len(label) > 1 for label in common):
        return draft
    top = max(common)
    beyond = sorted((label for label in rare if natural(label) > natural(top)), key=natural)
    if beyond:
        cells = listing(f"{label} ({counted(sum(rare[label]), 'cell')})" for label in beyond)
        draft = draft.noting(
            "rare_codes",
            f"These rare codes lie above the usual options and look like missing codes: {cells}. "
            f"They are kept as options. If they mean blank or spoilt, give --missing {','.join(beyond)}.",
        )
    if len(rare[top]) >= max(3, len(questions) / 2):
        draft = draft.noting(
            "rare_codes",
            f"Code {top} is rare on {len(rare[top])} items ({counted(sum(rare[top]), 'cell')}) and common on others. "
            "If those items have fewer options it is a missing code there: give the key file a column n_options.",
        )
    return draft
