"""Which cells hold no single option, and of what kind each is.

The user's codes decide first, then the signs that files commonly use, then digits that lie apart from the
options. In a table with a column per item, patterns of empty cells show the items that were never asked.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from foilscope.arrays import Mask, row_patterns
from foilscope.errors import InputError
from foilscope.notes import counted, listing
from foilscope.readers.draft import MARK, NOT_SHOWN, Draft, Question, kind_named
from foilscope.readers.table import Column, Role
from foilscope.readers.text import Matcher, fold, folded, tidy
from foilscope.responses import Missing

_SIGNS = dict.fromkeys([".", "-", "--", "_", "nan"], Missing.BLANK)
_SIGNS |= {"*": Missing.MULTIPLE, "?": Missing.INVALID}
_ERROR_CELL = re.compile(r"#(n/a|div/0!|value!|ref!|name\?|null!|num!)")
# The numbers by which surveys customarily code a missing answer.
_CUSTOMARY = {"-7", "-8", "-9", "77", "88", "97", "98", "99", "-77", "-88", "-98", "-99", "999", "-999"}
_NOT_AVAILABLE = {"na", "n/a", "null", "<na>"}
_CANDIDATES = {*_SIGNS, *_NOT_AVAILABLE, *_CUSTOMARY}
# A digit that no more than this share of an item's answers have is rare there.
_RARE_SHARE = 0.02
# A digit that fills more than this share of all cells is too common for a code for a blank.
_MOST_BLANKS = 0.15

# If so many people all left the same items empty, they were not shown them.
_SMALLEST_GROUP = 10
_MOST_BOOKLETS = 500
# Patterns of empty cells are booklets only if they account for this share of the people.
_SHARE_IN_BOOKLETS = 0.95


def parse_codes(codes: Mapping[object, object] | Iterable[object]) -> dict[str, Missing]:
    """Code -> kind, from `{"9": "invalid"}` or `["8,9", "N=not-reached"]`. `empty` names an empty cell."""
    if isinstance(codes, Mapping):
        pairs = [(str(code), kind) for code, kind in codes.items()]
    else:
        entries = [entry.partition("=") for text in codes for entry in str(text).split(",")]
        pairs = [(code, kind or "blank") for code, _, kind in entries]
    parsed = {}
    for code, given in pairs:
        kind = given if isinstance(given, Missing) else kind_named(str(given))
        if kind is None:
            kinds = listing(each.wording for each in Missing)
            raise InputError(f"{given} is no kind of missing answer. The kinds are {kinds}.")
        parsed["" if fold(code) == "empty" else tidy(code)] = kind
    return parsed


@dataclass(frozen=True)
class _Conventions:
    """How the file as a whole writes its answers.

    uses       on how many of the `n_items` items each label occurs
    all_coded  whether nearly all items have letters or digits for options
    """

    keys: set[str]
    uses: Counter[str]
    n_items: int
    leaves_cells_empty: bool
    all_coded: bool


def mark_missing(draft: Draft, codes: Mapping[str, Missing], key_labels: Iterable[str]) -> Draft:
    """Mark the user's `codes`, and then the common signs. None of `key_labels` is taken for a sign."""
    matcher = Matcher(codes)
    questions = [_with_codes(question, matcher, codes) for question in draft.questions]
    if given := [f"{code or 'empty cells'} as {kind.wording}" for code, kind in codes.items()]:
        draft = draft.noting("missing_codes", f"As asked, read {listing(given, 20)}.")
    # The cells of an export are option texts, whatever they look like.
    if draft.joiner:
        return draft.having(questions)
    conventions = _conventions([question for question in questions if not question.unusable], key_labels)
    marked, found = [], defaultdict(list)
    for question in questions:
        signs = {} if question.unusable else _signs(question, conventions)
        marked.append(question.recode({label: MARK[kind] for label, kind in signs.items()}))
        for label, kind in signs.items():
            found[f"Read {label} as {kind.wording} on {{items}}."].append(question.name)
        for label in {"NA", "N/A"} & set(marked[-1].tally) - {*question.options, *question.key}:
            message = f"{label} is an option on {{items}}. If it means blank, give --missing {label}."
            found[message].append(question.name)
    return draft.having(marked).noting_items("missing_codes", dict(sorted(found.items())))


def _with_codes(question: Question, matcher: Matcher, codes: Mapping[str, Missing]) -> Question:
    def marked(label: str) -> str:
        code = matcher.find(label)
        return label if code is None else MARK[codes[code]]

    if question.unusable or not codes:
        return question
    options = tuple(label for label in question.options if matcher.find(label) is None)
    return replace(question, answers=question.answers.map(marked), options=options)


def _conventions(questions: list[Question], key_labels: Iterable[str]) -> _Conventions:
    return _Conventions(
        keys={fold(label) for label in key_labels},
        uses=Counter(label for question in questions for label in folded(question.tally)),
        n_items=len(questions),
        leaves_cells_empty=any("" in question.answers.values for question in questions),
        all_coded=sum(map(_is_coded, questions)) >= 0.9 * len(questions),
    )


def _is_coded(question: Question) -> bool:
    """Whether the options are single letters or digits, next to which a sign or a word stands out."""
    if question.options:
        return all(len(label) == 1 for label in question.options)
    plain = {label: count for label, count in question.tally.items() if fold(label) not in _CANDIDATES}
    single = sum(count for label, count in plain.items() if len(label) == 1 and label.isalnum())
    return "+" not in plain and 2 * single >= sum(plain.values())


def _signs(question: Question, conventions: _Conventions) -> dict[str, Missing]:
    """Those of a question's answers that stand for no option, each with its kind."""
    declared, tally = {fold(label) for label in question.options}, question.tally
    # A program has one way to write "not available", so several in one item are options.
    if len(folded(question.labels) & {"none", *_NOT_AVAILABLE}) > 1:
        declared |= _NOT_AVAILABLE
    coded, answered = _is_coded(question), sum(tally.values())
    kinds = {
        label: _sign(fold(label), coded, count / answered, conventions)
        for label, count in tally.items()
        if fold(label) not in declared and fold(label) not in conventions.keys
    }
    return {label: kind for label, kind in kinds.items() if kind is not None}


def _sign(label: str, coded: bool, share: float, conventions: _Conventions) -> Missing | None:
    """The kind of missing answer that a label with this `share` of an item's answers stands for, if any."""
    if _ERROR_CELL.fullmatch(label) or (coded and label in ("inf", "-inf", "infinity")):
        return Missing.INVALID
    uses = conventions.uses[label]
    # A file that leaves its blanks empty has no use for NA, unless as an option.
    stands_for_blank = uses > 1 and not conventions.leaves_cells_empty
    if not coded:
        widespread = stands_for_blank and uses >= max(3, conventions.n_items / 2)
        is_blank = label == "<unanswered>" or (widespread and label in ("na", "nan", "-99", "no answer"))
    elif label in _NOT_AVAILABLE:
        is_blank = stands_for_blank or share < 0.05
    elif label in _CUSTOMARY:
        is_blank = conventions.all_coded and (uses > 1 or share < 0.1)
    else:
        return _SIGNS.get(label) or kind_named(label)
    return Missing.BLANK if is_blank else None


def blank_detached(draft: Draft, key_labels: Iterable[str]) -> Draft:
    """An 8 or a 9 is no option where the options count up from 0 or 1, and end well before it everywhere."""
    questions = [question for question in draft.questions if not question.unusable]
    labels = {label for question in questions for label in question.labels}
    if not all(len(label) == 1 and label.isdecimal() for label in labels):
        return draft
    first_unused = next(digit for digit in range(1, 11) if str(digit) not in labels)
    detached = {label for label in labels if int(label) > first_unused}
    if first_unused < 4 or not detached <= {"8", "9"} or detached & set(key_labels):
        return draft
    found = {q: (detached & set(q.tally)) - set(q.options) for q in questions if not q.closed}
    cells = Counter[str]()
    for question, codes in found.items():
        cells.update({code: question.tally[code] for code in codes})
    # Codes for a blank are spread over the test. Options that a model or a file declares settle it at once.
    declared = all(question.options for question in questions)
    spread = sum(map(bool, found.values())) > 1 and cells.total() < _MOST_BLANKS * len(draft) * len(questions)
    if not cells or not (declared or spread):
        return draft
    draft = draft.having(q.recode(dict.fromkeys(found.get(q, ()), "")) for q in draft.questions)
    return draft.noting(
        "rare_codes",
        f"These codes lie apart from the options and look like missing codes: {_listed(cells)}. "
        "They are read as blank. If they are options, give --n-options 9.",
    )


def note_rare(draft: Draft) -> Draft:
    """Point out the rare digits next to the usual options. They may be either, so they stay options."""
    questions = [question for question in draft.questions if _has_number_codes(question)]
    rare, common = _by_rarity(questions)
    if not common or not 0 <= min(common) <= max(common) <= 9:
        return draft
    top = max(common)
    if outside := {str(code): sum(rare[code]) for code in sorted(rare) if not min(common) <= code <= top}:
        draft = draft.noting(
            "rare_codes",
            f"These rare codes lie outside the options and look like missing codes: {_listed(outside)}. "
            f"They are kept as options. If they mean blank or spoilt, give --missing={','.join(outside)}.",
        )
    if len(rare[top]) >= max(3, len(questions) / 2):
        draft = draft.noting(
            "rare_codes",
            f"Code {top} is rare on {len(rare[top])} items ({counted(sum(rare[top]), 'cell')}) and common on "
            "others. If those items have fewer options, say so in a column n_options of the key file.",
        )
    return draft


def _listed(cells: dict[str, int]) -> str:
    return listing(f"{code} ({counted(cells[code], 'cell')})" for code in sorted(cells))


def _has_number_codes(question: Question) -> bool:
    numbers = all(re.fullmatch(r"-?[0-9]{1,3}", label) for label in question.tally)
    return bool(question.tally) and numbers and not question.closed


def _by_rarity(questions: list[Question]) -> tuple[dict[int, list[int]], set[int]]:
    """For each code its counts on the items where it is rare; and the codes that are common on some item."""
    rare, common = defaultdict(list), set()
    for question in questions:
        threshold = max(1, _RARE_SHARE * question.n_answered)
        for label, count in question.tally.items():
            if count <= threshold and label not in question.key:
                rare[int(label)].append(count)
            else:
                common.add(int(label))
    return rare, common


def mark_not_shown(draft: Draft) -> Draft:
    """In a table with a column per item, tell the empty cells that were never asked from the blanks."""
    empty = [question.answers.tally().get("", 0) for question in draft.questions]
    in_use = [count for count in empty if count < len(draft)]
    if 2 * sum(in_use) > len(draft) * len(in_use) and len(draft) >= 30:
        message = "Most cells are empty, so they count as not shown, unless you give --missing empty=blank."
        return draft.having(q.recode({"": NOT_SHOWN}) for q in draft.questions).noting("not_shown", message)
    for column in draft.people.columns:
        if column.role in (Role.VERSION, Role.GROUP, Role.OCCASION) and 1 < len(column.values) <= 1000:
            draft = _by_groups(draft, column)
    return _by_booklets(draft)


def groups_answering(question: Question, groups: Column) -> Mask:
    """For each value of `groups`, whether anyone with it chose an option."""
    return np.bincount(groups.codes[question.answered], minlength=len(groups.values)) > 0


def _by_groups(draft: Draft, groups: Column) -> Draft:
    """An item that nobody in a version, or in a large group, answered was not shown to them."""
    large = groups.counts >= (1 if groups.role is Role.VERSION else _SMALLEST_GROUP)
    questions, changed = list(draft.questions), []
    for place, question in enumerate(questions):
        if "" not in question.answers.values or not question.tally:
            continue
        unseen = large & ~groups_answering(question, groups)
        if (rows := unseen[groups.codes] & ~question.answers.filled).any():
            questions[place] = replace(question, answers=question.answers.put(rows, NOT_SHOWN))
            changed.append(question.name)
    message = f"Where a whole {groups.name} has no answer, the cells count as not shown: {{items}}."
    return draft.having(questions).noting_items("not_shown", {message: changed})


def _by_booklets(draft: Draft) -> Draft:
    """Booklets that no column names show as a few sets of empty items, one in nearly every row."""
    values = [question.answers.values for question in draft.questions]
    gapped = [place for place, own in enumerate(values) if "" in own and len(own) > 1]
    if not gapped:
        return draft
    empty = np.column_stack([draft.questions[place].answers.where("".__eq__) for place in gapped])
    if empty.any(axis=1).mean() < _SHARE_IN_BOOKLETS or len(gaps := _common_gaps(empty)) < 2:
        return draft
    unseen = np.zeros_like(empty)
    for gap in gaps:
        unseen[empty[:, gap].all(axis=1)] = gap
    if unseen.any(axis=1).mean() < _SHARE_IN_BOOKLETS:
        return draft
    questions = list(draft.questions)
    for place, rows in zip(gapped, unseen.T, strict=True):
        questions[place] = replace(questions[place], answers=questions[place].answers.put(rows, NOT_SHOWN))
    message = (
        f"The empty cells fall into {len(gaps):,} patterns, like booklets, so those count as not shown, "
        "unless you give --missing empty=blank."
    )
    return draft.having(questions).noting("not_shown", message)


def _common_gaps(empty: Mask) -> list[Mask]:
    """The sets that many rows leave empty and that hold no smaller such set, the commonest last.

    Those who ran out of time leave sets that hold one another, and so count as one.
    """
    distinct, which = row_patterns(empty)
    sizes = np.bincount(which)
    commonest = np.argsort(sizes, kind="stable")[-_MOST_BOOKLETS:]
    gaps = distinct[commonest[sizes[commonest] >= _SMALLEST_GROUP]]
    return [gap for gap in gaps if (gaps <= gap).all(axis=1).sum() == 1]
