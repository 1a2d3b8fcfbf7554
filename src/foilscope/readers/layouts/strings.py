"""Answer strings, a character per item: as lines of text, or as one column of a table.

    lines, with the key first     a column        Iteman, whose first four lines describe the rest
    BADCA                         id,answers      5 O N 3
    101 BA.CA                     101,BA.CA       BADCA
    102 CADCB                     102,CADCB       44444
                                                  YYYYY
                                                  101BAOCA

The module `positions` finds the answers in a line. They are cut into a column for each item, and then read as
a wide table. What needs care is the first line, which may be a title, the key, or a person without an id.
"""

import re
from dataclasses import replace

import numpy as np

from foilscope.errors import InputError
from foilscope.readers.draft import MISSING_TEXT, Draft, Naming, Question
from foilscope.readers.layouts.description import FileLayout
from foilscope.readers.layouts.positions import (
    ID_THEN_ANSWERS,
    SPACE,
    code_points,
    cut_fields,
    find_fields,
    has_uneven_ids,
    kind_of,
    parse_positions,
    skipped_characters,
    split_characters,
)
from foilscope.readers.layouts.wide import draft_from_roles, use_key_rows
from foilscope.readers.roles import role_by_name
from foilscope.readers.settings import Settings
from foilscope.readers.table import Column, Role, Table
from foilscope.readers.text import first_labels, squash, words
from foilscope.responses import Missing

# A column holds answer strings if this share of its values look like one.
_MOSTLY_STRINGS = 0.8
# So many of a column's values are enough to tell that.
_VALUES_TRIED = 100
# So many lines are enough to show what a person's line looks like.
_LINES_TRIED = 2000
# If more lines than this share end early, that is the file's habit or a shorter form, and no accident.
_MOST_SHORT_LINES = 0.05
# Among lines without ids, the first stands out as a possible key if no more than this share of the others are
# as close to the commonest answers.
_MOST_AS_CLOSE = 0.002
# With fewer lines than this, a person often stands out like that by chance.
_FEWEST_LINES = 20
# The lines are sorted by score if less than this share of them score higher than the line before.
_FEWEST_RISES = 0.1

_STRING_HEADINGS = set(words("answers responses answerstring responsestring string pattern response answer"))
# An answer string under one of those headings or none, and the stricter pattern for any other heading.
_ANY_ANSWERS = re.compile(r"[A-JTFNOXa-j0-9 .*_?-]{3,}")
_LETTERED_ANSWERS = re.compile(r"[A-JTF .*_-]{5,}|[a-j .*_-]{5,}")
_KEY_LINE = re.compile(r"[A-JTXa-jtx]{3,}|[0-9]{3,}")
# Answers after a gap where other lines have their id.
_SHEET_WITHOUT_ID = re.compile(r"   [A-JTXa-jtx0-9 .*_?-]+")
_BLANK_CHARACTERS = " ._-9"
# Iteman's first lines. The first has the number of items, the codes for omitted and not reached, and the
# length of the ids. Then come the key, the number of options of each item, and whether to include it.
_ITEMAN_LINES = [r"\s*\d{1,4} +\S +\S +\d{1,3}\s*", r".+", r"\s*[0-9]+\s*", r"\s*[YNyn0-9]+\s*"]


def _has_strings(table: Table) -> bool:
    """Return whether the table is plain lines, or has one column of answer strings."""
    return table.names == [""] or _string_column(table) is not None


def _read_strings(table: Table, layout: FileLayout, settings: Settings) -> Draft | None:
    """Return a draft with a question for each position in the strings, or None if there are no strings."""
    if table.names == [""]:
        # A line of spaces is a person who answered nothing.
        table = table.leave_out(table.columns[0].among([""]), "empty")
        return _read_iteman(table) if _is_iteman(table) else _read_lines(table, settings)
    table = table.leave_out(table.empty_rows(), "empty")
    strings = _string_column(table)
    if strings is None:
        return None
    return _settle_first_line(_to_draft(table, strings), settings)


STRINGS = FileLayout("strings", _read_strings, signs=_has_strings)


def _string_column(table: Table) -> Column | None:
    """Return the one column of answer strings, unless three columns or more look like single items."""
    without_role = [column for column in table.columns if not role_by_name(column.name)]
    if sum(column.has_single_characters for column in without_role) >= 3:
        return None
    candidates = without_role if any(table.names) else table.columns[-1:]
    with_strings = list(filter(_holds_strings, candidates))
    return with_strings[0] if len(with_strings) == 1 else None


def _holds_strings(column: Column) -> bool:
    """Return whether a column's values look like answer strings, and half of them have the full length."""
    values = [value for value in column.values[:_VALUES_TRIED] if value.strip()]
    if not values:
        return False
    is_expected = not column.name or squash(column.name) in _STRING_HEADINGS
    pattern = _ANY_ANSWERS if is_expected else _LETTERED_ANSWERS
    n_matching = sum(pattern.fullmatch(value) is not None for value in values)
    lengths = list(map(len, values))
    n_full_length = lengths.count(max(lengths))
    return n_matching >= _MOSTLY_STRINGS * len(values) and n_full_length >= len(values) / 2


def _to_draft(table: Table, strings: Column) -> Draft:
    """Return the draft of a table whose column `strings` holds the answers, perhaps spaced apart."""
    people = []
    for position, column in enumerate(table.without([strings]).columns, 1):
        name = column.name or ("id" if position == 1 else f"column {position}")
        people.append(replace(column, name=name, role=role_by_name(name) or Role.OTHER))

    are_spaced = not any(value[1::2].strip() for value in strings.values)
    if are_spaced:
        strings = strings.map(lambda value: value[::2])
    items = [replace(column, name=str(n)) for n, column in enumerate(split_characters(strings), 1)]
    return replace(draft_from_roles(table.with_columns([*people, *items])), naming=Naming.NONE)


def _with_key(draft: Draft, key: str) -> Draft:
    """Return the draft with a string of right answers as the file's key."""
    if len(key) != len(draft.questions):
        raise InputError(f"The key line has {len(key)} entries, but the answers have {len(draft.questions)}.")
    questions = []
    for question, label in zip(draft.questions, key, strict=True):
        questions.append(replace(question, stated_keys=Column.constant(label, len(draft))))
    return draft.with_questions(questions)


# Plain lines.


def _read_lines(table: Table, settings: Settings) -> Draft:
    """Return the draft of a table whose one column holds whole lines."""
    n_items = settings.key_length or len(settings.expect) or None
    table, key = _without_preface(table, n_items, settings.positions)
    table = _note_short_lines(table)
    lines = table.columns[0]
    if settings.positions:
        spans = parse_positions(settings.positions)
        fields = cut_fields(lines, spans)
        if skipped := skipped_characters(lines, spans):
            advice = "If one names the version, add it to --positions as form=."
            table = table.with_note("columns_left_out", f"Left out characters {skipped}. {advice}")
    else:
        fields = find_fields(lines, len(key) or n_items, settings.forms)
    draft = _to_draft(table.with_columns(fields), strings=fields[-1])
    return _with_key(draft, key) if key else _settle_first_line(draft, settings)


def _without_preface(table: Table, n_items: int | None, positions: str | None) -> tuple[Table, str]:
    """Return the lines without a title, a count or a key in the first two of them, and that key or ""."""
    if len(table) < 4:
        return table, ""
    lines = table.columns[0]
    body = lines.take(slice(2, _LINES_TRIED))
    # Some programs start a file with the number of people, or of items.
    counts = {str(len(table) - 1), str(len(table) - 2), str(n_items)}

    key = ""
    n_preface = 0
    for line in (lines[0], lines[1]):
        is_count = counts.issuperset(line.split())
        if not is_count and _could_be_person(line, body):
            break
        n_preface += 1
        entries = re.sub(r"^(answer)?key:?", "", "".join(line.split()), flags=re.IGNORECASE)
        if _is_key(entries, body, n_items, positions):
            key = entries
    reason = "the key" if key and n_preface == 1 else "text above the answers"
    return table.leave_out(np.arange(len(table)) < n_preface, reason), key


def _could_be_person(line: str, body: Column) -> bool:
    """Return whether a line is like the people's lines in `body`: of such characters, and with their gaps."""
    if has_uneven_ids(body):
        return ID_THEN_ANSWERS.fullmatch(line) is not None
    if _SHEET_WITHOUT_ID.fullmatch(line):
        return True
    chars = code_points(body.values)
    first_characters = set(map(chr, np.unique(chars[:, 0])))
    if kind_of(line[:1]) not in {"mark", *map(kind_of, first_characters)}:
        return False
    # A person's line may have a stray character or two, but a much longer one is a title.
    if len(line.rstrip()) > chars.shape[1] + 2:
        return False

    is_gap = (chars == SPACE).all(axis=0)
    gap_ends = np.flatnonzero(is_gap[:-1] & ~is_gap[1:])
    if not len(gap_ends):
        # With no gap to go by, a title shows by characters that no answer and no other line has.
        unseen = set(line) - set(map(chr, np.unique(chars)))
        return sum(kind_of(character) == "other" for character in unseen) < 2
    all_have_ids = " " not in first_characters and chr(chars[0, 0]) not in "ABCDEabcde"
    if all_have_ids and line.startswith(" "):
        return False
    # A long name may reach into the first gap, but not to its end. A blank sheet may be cut off after its id.
    return line[gap_ends[0]] == " " if len(line) > gap_ends[0] else line.isdigit()


def _is_key(entries: str, body: Column, n_items: int | None, positions: str | None) -> bool:
    """Return whether the `entries` of a line above the answers are a key, with one for each answer."""
    if not _KEY_LINE.fullmatch(entries):
        return False
    if positions:
        fields = cut_fields(body, parse_positions(positions))
    else:
        fields = find_fields(body, n_items or len(entries))
    width = len(fields[-1][0])
    # The answers may have a space between them.
    return len(entries) in (width, (width + 1) // 2)


def _note_short_lines(table: Table) -> Table:
    """Return the table with a warning on a few lines that end early, which may have lost a character.

    That is given only if some full line ends in a blank, which shows that the file does not trim them.
    """
    lines = table.columns[0]
    lengths = np.fromiter(map(len, lines.values), int, len(lines.values))
    usual_length = np.bincount(lengths, lines.counts, minlength=1).argmax()
    is_short = (lengths < usual_length)[lines.codes]
    if not 0 < is_short.sum() <= _MOST_SHORT_LINES * len(lines) or has_uneven_ids(lines):
        return table
    if not any(line[-1] in _BLANK_CHARACTERS for line in lines.values[lengths == usual_length]):
        return table
    return table.with_note(
        "short_lines",
        f"The lines have {usual_length:,} characters, but fewer on {table.mention_rows(is_short)}. The "
        "missing end is read as blank. If a character was lost earlier in such a line, the answers after it "
        "are graded at the wrong positions.",
    )


# A first line without an id.


def _settle_first_line(draft: Draft, settings: Settings) -> Draft:
    """Settle whether a first line of answers that has no id is the key or a person.

    A scanner's key sheet has no id, and nor has a student's who forgot it. Where nobody has one, the key
    looks like the best student. A wrong guess would misgrade everyone, so the line is the key only if it is
    the closest to the commonest answers, and also is the only one without an id or is borne out by the
    scores. With just one of those signs the file is refused.
    """
    if draft.questions[0].stated_keys is not None or not len(draft):
        return draft
    if settings.first_row_is_key:
        return use_key_rows(draft, first_row_is_key=True)
    first_answers = [question.answers[0] for question in draft.questions]
    has_ids = bool(draft.people.columns)
    # A key has no blanks and no id.
    if not all(map(str.isalnum, first_answers)) or any(draft.people.row(0)):
        return draft

    # The key is known already, so the line is left out only if it is that very key.
    if settings.first_row_is_key is False or settings.expect:
        known_key = [entry.labels for entry in settings.key] or [list(item.key) for item in settings.expect]
        if has_ids and known_key == [[label] for label in first_answers]:
            return draft.leave_out(draft.people.only_row(0), "the key, not a person")
        return draft

    # (lines,) on how many items each line has the commonest answer.
    agreement = np.zeros(len(draft), dtype=int)
    for question in draft.questions:
        agreement += question.answers.codes == question.answers.counts.argmax()
    if has_ids:
        is_only_one_without_id = draft.people.empty_rows().sum() == 1
        if is_only_one_without_id and agreement[0] == agreement.max():
            return use_key_rows(draft, first_row_is_key=True)
        raise _key_or_person_error(draft, "has no id")

    n_as_close = (agreement[1:] >= agreement[0]).sum()
    if len(draft) < _FEWEST_LINES or n_as_close > _MOST_AS_CLOSE * len(draft):
        message = "The first line is read as a person. If it is the key, give --key first-row."
        return draft.with_note("key_doubt", message)
    if _answers_bear_out_first_line(draft.questions):
        return use_key_rows(draft, first_row_is_key=True)
    raise _key_or_person_error(draft, "is closer to the commonest answers than nearly every other")


def _key_or_person_error(draft: Draft, why: str) -> InputError:
    """Return the error that asks the user what the first line is, and says `why` that is in doubt."""
    return InputError(
        f"Line {draft.people.row_numbers[0]} {why}, so it may be the key or a person. "
        "Give --key first-row if it is the key; otherwise give the key, or --key none."
    )


def _answers_bear_out_first_line(questions: list[Question]) -> bool:
    """Return whether the first line has, on every item, the option that goes best with the rest of the score.

    The other lines are scored with the first as their key. The best option is that whose choice has the
    largest covariance with the score on the other items. A strong student fails this by one wrong answer. In
    a file sorted by score even a flawless student would come first, so such a file bears nothing out.
    """
    columns = [question.answers.codes for question in questions]
    scores = np.zeros(len(columns[0]) - 1)
    for codes in columns:
        scores += codes[1:] == codes[0]
    if (np.diff(scores) > 0).mean() < _FEWEST_RISES:
        return False
    for codes in columns:
        rest_scores = scores - (codes[1:] == codes[0])
        covariances = np.bincount(codes[1:], weights=rest_scores - rest_scores.mean())
        if covariances.argmax() != codes[0]:
            return False
    return True


# Older Iteman files, whose first four lines describe the rest.


def _is_iteman(table: Table) -> bool:
    """Return whether the table's one column starts with Iteman's four lines, and has people below them."""
    lines = table.columns[0]
    if len(lines) <= len(_ITEMAN_LINES):
        return False
    return all(re.fullmatch(pattern, lines[row]) for row, pattern in enumerate(_ITEMAN_LINES))


def _read_iteman(table: Table) -> Draft:
    """Return the draft of an Iteman file, with its key, its options and its codes for missing answers."""
    lines = table.columns[0]
    n_items_text, omitted, not_reached, id_length_text = lines[0].split()
    n_items, id_length = int(n_items_text), int(id_length_text)
    key, option_counts, include_flags = (lines[row].strip() for row in (1, 2, 3))
    if {len(key), len(option_counts), len(include_flags)} != {n_items}:
        raise InputError(f"Lines 2 to 4 need a character for each of the {n_items} items of line 1.")

    body = table.leave_out(np.arange(len(table)) < len(_ITEMAN_LINES), "the control lines")
    spans = {"answers": [slice(id_length, id_length + n_items)]}
    if id_length:
        spans["id"] = [slice(0, id_length)]
    fields = cut_fields(body.columns[0], spans)
    draft = _with_key(_to_draft(body.with_columns(fields), strings=fields[-1]), key)

    questions = []
    for question, label, n_options, flag in zip(
        draft.questions, key, option_counts, include_flags, strict=True
    ):
        question = question.recode({not_reached: MISSING_TEXT[Missing.NOT_REACHED], omitted: ""})
        question = replace(question, options=first_labels(int(n_options), like=label), has_all_options=True)
        if flag in "Nn0":
            question = replace(question, unusable="its flag says not to include it")
        questions.append(question)
    return draft.with_questions(questions)
