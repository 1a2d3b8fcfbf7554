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
from foilscope.notes import counted, listing
from foilscope.readers.draft import MISSING_TEXT, NOT_SHOWN, Draft, Question, missing_kind_named
from foilscope.readers.table import Column, Role
from foilscope.readers.text import Matcher, fold, folded
from foilscope.responses import Missing

# A test is coded if this share of its items have letters or digits for options. A 99 is then no quantity.
_NEARLY_ALL_ITEMS = 0.9
# On a single item, NA and a customary number such as 99 are blanks only below these shares of its answers.
_RARE_NOT_AVAILABLE = 0.05
_RARE_CUSTOMARY = 0.1
# A digit that no more than this share of an item's answers have is rare there.
_RARE_DIGIT = 0.02
# A digit that fills this share of all the cells or more is too common for a code for a blank.
_MOST_BLANKS = 0.15

# If so many people all left the same items empty, they were not shown them.
_SMALLEST_GROUP = 10
# Mostly empty cells show a sparse design only among so many people. Fewer may just have given up.
_FEWEST_PEOPLE_IF_SPARSE = 30
# So many of the commonest patterns of empty cells are tried as booklets.
_MOST_BOOKLETS = 500
# Patterns of empty cells are booklets only if they account for this share of the people.
_SHARE_IN_BOOKLETS = 0.95

# The signs that stand for no option among letters or digits.
_SIGNS = dict.fromkeys([".", "-", "--", "_", "nan"], Missing.BLANK) | {
    "*": Missing.MULTIPLE,
    "?": Missing.INVALID,
}
_NOT_AVAILABLE = {"na", "n/a", "null", "<na>"}
# The numbers by which surveys customarily code a missing answer.
_CUSTOMARY = {"-7", "-8", "-9", "77", "88", "97", "98", "99", "-77", "-88", "-98", "-99", "999", "-999"}
_POSSIBLE_CODES = {*_SIGNS, *_NOT_AVAILABLE, *_CUSTOMARY}
# What stands for a blank among options in words, if most items have it.
_BLANKS_AMONG_WORDS = {"na", "nan", "-99", "no answer"}
_SPREADSHEET_ERROR = re.compile(r"#(n/a|div/0!|value!|ref!|name\?|null!|num!)")


# The user's codes, and common signs.


@dataclass(frozen=True)
class _Conventions:
    """How the file as a whole writes its answers. All labels are folded.

    right_answers       the labels that are a key somewhere
    n_items             the number of usable questions
    n_items_with        on how many of them each label occurs
    leaves_cells_empty  whether any answer is an empty cell
    is_coded            whether nearly all items have letters or digits for options
    """

    right_answers: set[str]
    n_items: int
    n_items_with: Counter[str]
    leaves_cells_empty: bool
    is_coded: bool

    @classmethod
    def from_questions(cls, questions: list[Question], right_answers: Iterable[str]) -> "_Conventions":
        """Return the conventions of a test's usable `questions`, whose keys are the `right_answers`."""
        return cls(
            right_answers=folded(right_answers),
            n_items=len(questions),
            n_items_with=Counter(label for question in questions for label in folded(question.tally)),
            leaves_cells_empty=any("" in question.answers.values for question in questions),
            is_coded=sum(map(_is_coded, questions)) >= _NEARLY_ALL_ITEMS * len(questions),
        )


def mark_missing(draft: Draft, codes: Mapping[str, Missing], right_answers: Iterable[str]) -> Draft:
    """Return the draft with the user's codes, and then the common signs, read as missing answers.

    draft          has tidied answers
    codes          the user's code -> its kind
    right_answers  the labels that are a key somewhere, none of which is taken for a sign
    """
    if codes:
        draft = draft.with_questions(_with_user_codes(question, codes) for question in draft.questions)
        readings = [f"{code or 'empty cells'} as {kind.wording}" for code, kind in codes.items()]
        draft = draft.with_note("missing_codes", f"As asked, read {listing(readings, 20)}.")
    if draft.has_option_texts:
        return draft

    conventions = _Conventions.from_questions(draft.usable, right_answers)
    questions = []
    messages = defaultdict(list)
    for question in draft.questions:
        signs = {} if question.unusable else _find_signs(question, conventions)
        question = question.recode({label: MISSING_TEXT[kind] for label, kind in signs.items()})
        questions.append(question)
        for label, kind in signs.items():
            messages[f"Read {label} as {kind.wording} on {{items}}."].append(question.name)
        for label in ("NA", "N/A"):
            if label in question.tally and label not in (*question.options, *question.key):
                message = f"{label} is an option on {{items}}. If it means blank, give --missing {label}."
                messages[message].append(question.name)
    return draft.with_questions(questions).with_item_notes("missing_codes", dict(sorted(messages.items())))


def _with_user_codes(question: Question, codes: Mapping[str, Missing]) -> Question:
    """Return the question with the user's codes as missing answers, even where they were declared options."""
    matcher = Matcher(codes)
    changes = {}
    for label in question.answers.values:
        code = matcher.find(label)
        if code is not None:
            changes[label] = MISSING_TEXT[codes[code]]
    options = tuple(label for label in question.options if matcher.find(label) is None)
    return replace(question.recode(changes), options=options)


def _is_coded(question: Question) -> bool:
    """Return whether the options are single letters or digits, next to which a sign or a word stands out."""
    if question.options:
        return all(len(label) == 1 for label in question.options)
    # Beside a plus, a minus is an option too.
    if "+" in question.tally:
        return False
    n_signs = sum(count for label, count in question.tally.items() if fold(label) in _POSSIBLE_CODES)
    return question.n_coded >= (question.n_answered - n_signs) / 2


def _find_signs(question: Question, conventions: _Conventions) -> dict[str, Missing]:
    """Return those of a question's answers that stand for no option, each with its kind."""
    surely_options = folded(question.options) | conventions.right_answers
    # A program has one way to write "not available", so several in one item are options.
    if len(folded(question.labels) & {"none", *_NOT_AVAILABLE}) > 1:
        surely_options |= _NOT_AVAILABLE
    is_coded = _is_coded(question)
    n_answered = question.n_answered

    signs = {}
    for label, count in question.tally.items():
        if fold(label) not in surely_options:
            kind = _kind_of_sign(fold(label), count / n_answered, is_coded, conventions)
            if kind is not None:
                signs[label] = kind
    return signs


def _kind_of_sign(label: str, share: float, is_coded: bool, conventions: _Conventions) -> Missing | None:
    """Return the kind of missing answer that a folded label stands for, or None if it is an option.

    share     the share of the item's answers that have the label
    is_coded  whether the item's options are letters or digits
    """
    if _SPREADSHEET_ERROR.fullmatch(label):
        return Missing.INVALID
    n_items_with = conventions.n_items_with[label]
    # A file that leaves its blanks empty has no use for NA, unless as an option.
    may_be_files_blank = n_items_with > 1 and not conventions.leaves_cells_empty

    if not is_coded:
        is_widespread = may_be_files_blank and n_items_with >= max(3, conventions.n_items / 2)
        is_blank = label == "<unanswered>" or (is_widespread and label in _BLANKS_AMONG_WORDS)
    elif label in _NOT_AVAILABLE:
        is_blank = may_be_files_blank or share < _RARE_NOT_AVAILABLE
    elif label in _CUSTOMARY:
        is_blank = conventions.is_coded and (n_items_with > 1 or share < _RARE_CUSTOMARY)
    else:
        return _SIGNS.get(label) or missing_kind_named(label)
    return Missing.BLANK if is_blank else None


# Digits beyond the options.


def blank_detached_digits(draft: Draft, right_answers: Iterable[str]) -> Draft:
    """Return the `draft` with 8 and 9 as blanks, if the options are digits that end well before them.

    They stay options if one of them is among the `right_answers`, or if they are not spread as blanks are.
    """
    questions = draft.usable
    digits = {label for question in questions for label in question.labels}
    if draft.has_option_texts or not all(len(label) == 1 and label.isdecimal() for label in digits):
        return draft
    first_unused = next(digit for digit in range(1, 11) if str(digit) not in digits)
    detached = {label for label in digits if int(label) > first_unused}
    has_three_options = first_unused >= 4
    if not has_three_options or not detached <= {"8", "9"} or detached.intersection(right_answers):
        return draft

    codes_by_question = {}
    n_cells: Counter[str] = Counter()
    for question in questions:
        codes = detached.intersection(question.tally) - set(question.options)
        if codes and not question.has_all_options:
            codes_by_question[question] = codes
            n_cells.update({code: question.tally[code] for code in codes})
    # Codes for a blank are spread thinly over the test. Declared options settle it at once.
    share_of_cells = n_cells.total() / max(1, len(draft) * len(questions))
    are_spread = len(codes_by_question) > 1 and share_of_cells < _MOST_BLANKS
    are_options_declared = all(question.options for question in questions)
    if not n_cells or not (are_spread or are_options_declared):
        return draft

    blanked = [question.merge(codes_by_question.get(question, ()), "") for question in draft.questions]
    return draft.with_questions(blanked).with_note(
        "rare_codes",
        f"These codes lie apart from the options and look like missing codes: {_list_codes(n_cells)}. "
        "They are read as blank. If they are options, give --n-options 9.",
    )


def note_rare_digits(draft: Draft) -> Draft:
    """Return the `draft` with a note on rare digits beside the usual options, which stay options."""
    questions = list(filter(_has_numbered_options, draft.questions))
    # Each number's counts on the items where it is rare, and the numbers that are common on some item.
    rare_counts = defaultdict(list)
    common = set()
    for question in questions:
        most_if_rare = max(1, _RARE_DIGIT * question.n_answered)
        for label, count in question.tally.items():
            if count <= most_if_rare and label not in question.key:
                rare_counts[int(label)].append(count)
            else:
                common.add(int(label))
    if not common or min(common) < 0 or max(common) > 9:
        return draft

    lowest, highest = min(common), max(common)
    outside = [code for code in sorted(rare_counts) if not lowest <= code <= highest]
    if outside:
        n_cells = {str(code): sum(rare_counts[code]) for code in outside}
        draft = draft.with_note(
            "rare_codes",
            f"These rare codes lie outside the options and look like missing codes: {_list_codes(n_cells)}. "
            f"They are kept as options. If they mean blank or spoilt, give --missing={','.join(n_cells)}.",
        )
    # Where items have different numbers of options, the highest code is a slip on those that lack it.
    counts = rare_counts[highest]
    if len(counts) >= max(3, len(questions) / 2):
        draft = draft.with_note(
            "rare_codes",
            f"Code {highest} is rare on {len(counts)} items ({counted(sum(counts), 'cell')}) and common on "
            "others. If those items have fewer options, say so in a column n_options of the key file.",
        )
    return draft


def _has_numbered_options(question: Question) -> bool:
    """Return whether a question's answers are small whole numbers, and its options are not all declared."""
    are_numbers = all(re.fullmatch(r"-?[0-9]{1,3}", label) for label in question.tally)
    return are_numbers and not question.has_all_options


def _list_codes(n_cells: Mapping[str, int]) -> str:
    return listing(f"{code} ({counted(n_cells[code], 'cell')})" for code in sorted(n_cells))


# Empty cells that were never asked.


def mark_not_shown(draft: Draft) -> Draft:
    """Return the `draft` of a table with a column per item, with items never asked told apart from blanks."""
    n_empty = np.array([question.answers.tally().get("", 0) for question in draft.questions])
    # Columns that are empty throughout are padding.
    n_empty = n_empty[n_empty < len(draft)]
    is_mostly_empty = n_empty.sum() > len(draft) * len(n_empty) / 2
    if is_mostly_empty and len(draft) >= _FEWEST_PEOPLE_IF_SPARSE:
        message = "Most cells are empty, so they count as not shown, unless you give --missing empty=blank."
        questions = [question.recode({"": NOT_SHOWN}) for question in draft.questions]
        return draft.with_questions(questions).with_note("not_shown", message)

    for groups in draft.people.by_role(Role.VERSION, Role.GROUP, Role.OCCASION):
        draft = _not_shown_to_groups(draft, groups)
    return _not_shown_in_booklets(draft)


def groups_answering(question: Question, groups: Column) -> Mask:
    """Return for each value of `groups` whether anyone with it chose an option of the `question`."""
    return np.bincount(groups.codes[question.answered], minlength=len(groups.values)) > 0


def _not_shown_to_groups(draft: Draft, groups: Column) -> Draft:
    """Return the draft in which an item that a version or large group left empty was not shown to it."""
    is_large = groups.counts >= (1 if groups.role is Role.VERSION else _SMALLEST_GROUP)
    questions = []
    changed = []
    for question in draft.questions:
        if "" in question.answers.values and question.tally:
            is_silent_group = is_large & ~groups_answering(question, groups)
            not_shown = is_silent_group[groups.codes] & ~question.answers.filled
            if not_shown.any():
                question = question.put(not_shown, NOT_SHOWN)
                changed.append(question.name)
        questions.append(question)
    message = f"Where a whole {groups.name} has no answer, the cells count as not shown: {{items}}."
    return draft.with_questions(questions).with_item_notes("not_shown", {message: changed})


def _not_shown_in_booklets(draft: Draft) -> Draft:
    """Return the draft with unnamed booklets found: a few sets of empty items, one in nearly every row."""
    with_gaps = [
        question
        for question in draft.questions
        if "" in question.answers.values and len(question.answers.values) > 1
    ]
    if not with_gaps:
        return draft
    is_empty = np.column_stack([question.answers.among([""]) for question in with_gaps])
    if is_empty.any(axis=1).mean() < _SHARE_IN_BOOKLETS:
        return draft

    gaps = _common_gaps(is_empty)
    not_shown = np.zeros_like(is_empty)
    for gap in gaps:
        not_shown[is_empty[:, gap].all(axis=1)] = gap
    if len(gaps) < 2 or not_shown.any(axis=1).mean() < _SHARE_IN_BOOKLETS:
        return draft

    changed = {
        question: question.put(rows, NOT_SHOWN) for question, rows in zip(with_gaps, not_shown.T, strict=True)
    }
    return draft.with_questions(changed.get(question, question) for question in draft.questions).with_note(
        "not_shown",
        f"The empty cells fall into {len(gaps):,} patterns, like booklets, so those count as not shown, "
        "unless you give --missing empty=blank.",
    )


def _common_gaps(is_empty: Mask) -> list[Mask]:
    """Return the sets of items that many rows of `is_empty` (rows, items) leave empty, the commonest last.

    A set that holds a smaller such set is passed over. Those who ran out of time leave sets that hold one
    another, which therefore count as one.
    """
    patterns, pattern_of_row = row_patterns(is_empty)
    n_rows = np.bincount(pattern_of_row)
    commonest = np.argsort(n_rows, kind="stable")[-_MOST_BOOKLETS:]
    gaps = patterns[commonest[n_rows[commonest] >= _SMALLEST_GROUP]]
    # Every set holds itself.
    return [gap for gap in gaps if (gaps <= gap).all(axis=1).sum() == 1]
