"""The two shapes in which systems export a test: a group of columns for each item, or a row for each answer.

    id,Answer 1,Points 1,Answer 2,Points 2          id,item,response
    101,B,1,D,0                                     101,Q1,B
    102,A,0,C,1                                     101,Q2,D

Both may hold different questions for different people. A table with a row for each answer is a list of
entries, each one person's answer to one question. Groups of columns whose questions were drawn or shuffled
are stacked into such a list too. `_name_items` then says which question each entry belongs to, and `_pivot`
turns the list into a `Question` for each.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from foilscope.arrays import Indices, Mask
from foilscope.errors import InputError
from foilscope.notes import counted
from foilscope.readers.draft import NOT_SHOWN, Draft, Naming, Question, join_pieces
from foilscope.readers.layouts.description import (
    FileLayout,
    Parts,
    QuestionColumns,
    question_from_parts,
    with_kind_and_options,
)
from foilscope.readers.limits import check_test_size
from foilscope.readers.privacy import FEW, SMALL_CLASS
from foilscope.readers.roles import is_teaching_unit, role_of
from foilscope.readers.settings import Settings
from foilscope.readers.table import (
    IDENTIFYING_ROLES,
    NAMING_ROLES,
    Column,
    Role,
    Table,
    first_rows,
    group_rows,
    n_repeated_rows,
    stack,
)
from foilscope.readers.text import (
    Matcher,
    fold,
    folded,
    made_distinct,
    mention,
    natural_order,
    tidy,
    without_outer_tags,
    words,
)

# With so many repeated pairs of a person and an item, another column may explain them. Fewer are accidents.
_MANY_REPEATS = 5
# A column explains repeats only if each of its values has so many rows on average, unlike a row number.
_FEWEST_ROWS_PER_VALUE = 4
# How the name of a question starts when its text may be someone's own words.
_RARE_QUESTION = "(rare question"
_POINTS_IN_WORDS = {"true": "1", "false": "0", "yes": "1", "no": "0", "correct": "1", "incorrect": "0"}


# A group of columns for each item.


def read_column_groups(table: Table, layout: FileLayout, settings: Settings) -> Draft | None:
    """Return the draft of a `table` with a row for each person, or None if it has no groups of columns."""
    if layout.find_groups:
        groups = layout.find_groups(table, settings)
    else:
        groups = find_column_groups(table, layout.headings)
    if not groups:
        return None
    people = table.without(column for group in groups for column in group.parts.values())
    not_shown = [_rows_not_shown(group.parts, layout) for group in groups]
    excluded = {"absent": np.all(not_shown, axis=0)}
    groups = [replace(group, parts=layout.cleaned(group.parts)) for group in groups]

    if any(map(_holds_several_questions, groups)):
        questions = _drawn_questions(groups, len(table), layout, settings)
        return Draft(questions, people, excluded, Naming.CELLS, is_shuffled=True)
    questions = [_fixed_question(group, rows, layout) for group, rows in zip(groups, not_shown, strict=True)]
    draft = Draft(questions, people, excluded, layout.naming)
    return draft.with_names(made_distinct(draft.names))


def find_column_groups(table: Table, headings: Mapping[str, str]) -> list[QuestionColumns]:
    """Return the groups of columns, each of which has an answer and, if more is described, another part.

    table     the export
    headings  part -> the pattern of its squashed headings. Columns belong together by what `#` (a number) or
              `*` (any text) stands for. Headings that repeat are paired in their order
    """
    parts_by_label: dict[tuple[str, int], Parts] = defaultdict(dict)
    unclaimed = dict(zip(table.columns, table.squashed, strict=True))
    # The longest patterns go first, since one that is only `*` matches whatever is left.
    for part in sorted(headings, key=lambda part: -len(headings[part])):
        regex = re.compile(headings[part].replace("*", "(.*)").replace("#", r"0*(\d{1,6})"))
        n_uses: Counter[str] = Counter()
        for column, heading in list(unclaimed.items()):
            if match := regex.fullmatch(heading):
                label = match[match.lastindex or 0]
                parts_by_label[label, n_uses[label]][part] = column
                n_uses[label] += 1
                del unclaimed[column]

    groups = []
    for (label, _), parts in parts_by_label.items():
        if "answer" in parts and len(parts) >= min(2, len(headings)):
            groups.append(_named_group(label, parts, headings))
    if "#" in headings["answer"]:
        return sorted(groups, key=lambda group: int(group.name))
    positions = {column: position for position, column in enumerate(table.columns)}
    return sorted(groups, key=lambda group: positions[group.parts["answer"]])


def _named_group(label: str, parts: Parts, headings: Mapping[str, str]) -> QuestionColumns:
    """Return the group of `parts` whose headings share the squashed `label`, with a name that reads well."""
    name = label if label.isdecimal() else parts["answer"].name
    # A heading that is nothing but the label, such as Q1 beside TICKED:Q1, has it as the user spelt it.
    for part, column in parts.items():
        if headings[part] == "*" and column.name:
            name = column.name
    # Where it is the answers that stand under such a heading, that is the question's wording.
    return QuestionColumns(name, name if headings["answer"] == "*" else "", parts)


def _rows_not_shown(parts: Parts, layout: FileLayout) -> Mask:
    """Return the rows that were not shown a question, in which all its cells are empty.

    A skipped question still has points, a key, a stem or the export's sign for a blank. An export that has
    none of those cannot tell the two apart, and all count as shown.
    """
    filled = [parts[part].filled for part in ("answer", "key", "points", "item", "stem") if part in parts]
    can_tell = len(filled) > 1 or bool(layout.blank)
    return ~np.any(filled, axis=0) & can_tell


def _holds_several_questions(group: QuestionColumns) -> bool:
    columns = [group.parts[part] for part in ("item", "stem") if part in group.parts]
    return any(len(folded(column.sample)) > 1 for column in columns)


def _fixed_question(group: QuestionColumns, not_shown: Mask, layout: FileLayout) -> Question:
    """Return the question of a group of columns that holds the same one for everyone."""
    stem = group.stem or _only_value(group.parts.get("stem"))
    if layout.naming is Naming.NUMBERS:
        name = group.name
    elif layout.is_named_by_stem:
        name = stem
    else:
        name = _only_value(group.parts.get("item")) or group.name or stem
    question = replace(question_from_parts(group.parts), name=name, stem=stem)
    return with_kind_and_options(question.put(not_shown, NOT_SHOWN), group.parts)


def _only_value(column: Column | None) -> str:
    """Return one spelling of the value that fills a column, or "" if there is none."""
    return min(column.sample, default="") if column else ""


def _drawn_questions(
    groups: list[QuestionColumns], n_persons: int, layout: FileLayout, settings: Settings
) -> list[Question]:
    """Return the questions of a quiz in which each group of columns may hold any of them."""
    empty = Column.constant("", n_persons)
    entries = {}
    for part in {part for group in groups for part in group.parts}:
        entries[part] = stack([group.parts.get(part, empty) for group in groups])
    persons = np.tile(np.arange(n_persons), len(groups))

    items, ambiguous = _name_items(persons, entries, layout, settings)
    items, met_twice = _number_repeats(persons, items)
    return _pivot(entries, persons, items, n_persons, ambiguous | met_twice)


# A row for each answer.


def read_answer_rows(table: Table, layout: FileLayout, settings: Settings) -> Draft | None:
    """Return the draft of a `table` with a row for each answer, or None if it has no items or answers.

    The draft has a row for each sitting, which is one person's taking of the test. Of several answers to one
    item in one sitting, one counts. The layout's `headings` list each part's squashed headings, separated by
    spaces, the likeliest first.
    """
    entries = _find_parts(table, layout)
    if not _names_items(entries, fewest=1):
        return None
    table = table.leave_out(~_item_column(entries).filled, "no item is named")
    entries = _find_parts(table, layout)
    person_table = table.with_columns(map(_as_person_column, table.without(entries.values()).columns))

    sitting_columns = _sitting_columns(person_table, settings)
    sitting_columns += _units_sharing_ids(person_table, sitting_columns, entries)
    sittings = group_rows(sitting_columns, len(table))
    sitting_starts = first_rows(sittings)
    people = _one_row_per_sitting(person_table, sittings, sitting_starts)
    entries = _with_item_points(layout.cleaned(entries), sittings, sitting_starts)
    items, ambiguous = _name_items(sittings, entries, layout, settings)

    keep = "last" if settings.attempts == "last" else "first"
    pairs = sittings * len(items.values) + items.codes
    is_repeat = pd.Series(pairs).duplicated(keep=keep).to_numpy()
    if is_repeat.sum() >= _MANY_REPEATS and not settings.attempts:
        _refuse_hidden_sittings(person_table, pairs, is_repeat)
    if is_repeat.any():
        answers = counted(int(is_repeat.sum()), "answer")
        people = people.with_note(
            "attempts",
            f"Left out {answers} to an item that the person had answered, "
            f"on {table.mention_rows(is_repeat)}. The {keep} counts.",
        )
        entries = {part: column.take(~is_repeat) for part, column in entries.items()}
        sittings = sittings[~is_repeat]
        items = items.take(~is_repeat)

    questions = _pivot(entries, sittings, items, len(people), ambiguous)
    return Draft(questions, people, naming=Naming.CELLS, is_shuffled=_is_shuffled(sittings, items))


def _find_parts(table: Table, layout: FileLayout) -> Parts:
    """Return the column of each part that the table has. A column serves only one part."""
    parts: Parts = {}
    for part, headings in layout.headings.items():
        if column := table.without(parts.values()).find(*headings.split()):
            parts[part] = column
    return parts


def _item_column(entries: Parts) -> Column:
    """Return the column that says which item each entry answers."""
    return entries.get("item") or entries["stem"]


def _names_items(entries: Parts, fewest: int) -> bool:
    """Return whether the entries have answers, and name `fewest` different items or more."""
    if "answer" not in entries or entries.keys().isdisjoint({"item", "stem"}):
        return False
    return _item_column(entries).n_distinct >= fewest


def _as_person_column(column: Column) -> Column:
    """Return a column with its role, and without the stray spaces that would make two people of one."""
    role = role_of(column)
    # Names have spaces inside them too. Tidying every column would be slow, since some differ on each row.
    return replace(column.map(tidy if role in NAMING_ROLES else str.strip), role=role)


def _sitting_columns(table: Table, settings: Settings) -> list[Column]:
    """Return the column of persons, and whatever tells one sitting of theirs from another."""
    table = table.without(table.matching("(item|question|answer|option)id"))
    person = _column_called(table, settings.id) if settings.id else _likeliest_person_column(table)
    if person is None:
        raise InputError("This table has a row per answer, but no column of persons. Name it with --id.")
    if not person.filled.all():
        raise InputError(f"Column {person.name} names no person on {table.mention_rows(~person.filled)}.")

    columns = [person, *table.by_role(Role.OCCASION, Role.ATTEMPT)]
    # Two people may share a first name or a last one.
    if person.role is Role.PRIVATE and not settings.id:
        columns += table.by_role(Role.PRIVATE)
    if settings.occasion and (occasion := _column_called(table, settings.occasion)):
        columns.append(occasion)
    return columns


def _units_sharing_ids(table: Table, sitting_columns: list[Column], entries: Parts) -> list[Column]:
    """Return the column of colleges or courses if they share ids, so that items seem answered twice."""
    pair_columns = [*sitting_columns, _item_column(entries)]
    for column in filter(is_teaching_unit, table.columns):
        # In this shape, a section may be a part of the test that numbers its own items.
        if "section" in words(column.name):
            continue
        n_repeats = n_repeated_rows(pair_columns)
        if n_repeats >= _MANY_REPEATS and n_repeated_rows([*pair_columns, column]) < n_repeats / 2:
            return [column]
    return []


def _column_called(table: Table, asked: str) -> Column | None:
    name = Matcher(table.names).find(asked)
    return table.columns[table.names.index(name)] if name else None


def _likeliest_person_column(table: Table) -> Column | None:
    """Return a column of ids, else of accounts, else of names, passing over faulty ones if possible."""

    def faults(column: Column) -> tuple[bool, bool]:
        has_gaps = not column.filled.all()
        numbers_the_rows = len(column.values) == len(table)
        return has_gaps, numbers_the_rows

    candidates = [column for role in IDENTIFYING_ROLES for column in table.by_role(role)]
    return min(candidates, key=faults, default=None)


def _varies_within_sittings(column: Column, sittings: Indices, sitting_starts: Indices) -> bool:
    """Return whether any row's value differs from that on the first row of its sitting."""
    return not np.array_equal(column.codes, column.codes[sitting_starts][sittings])


def _one_row_per_sitting(table: Table, sittings: Indices, sitting_starts: Indices) -> Table:
    """Return the first row of each sitting, with the columns whose value is the same on all of its rows."""
    varying = [
        column for column in table.columns if _varies_within_sittings(column, sittings, sitting_starts)
    ]
    people = table.without(varying).take(sitting_starts)
    if not varying:
        return people
    names = mention("column", (column.name for column in varying))
    return people.with_note("columns_left_out", f"Left out {names}: the values vary within a person.")


def _with_item_points(entries: Parts, sittings: Indices, sitting_starts: Indices) -> Parts:
    """Return the entries with their points as numbers, or without them if they are each person's total."""
    entries = dict(entries)
    if "points" in entries:
        points = entries.pop("points").map(lambda cell: _POINTS_IN_WORDS.get(fold(cell), cell))
        if points.n_distinct <= 2 or _varies_within_sittings(points, sittings, sitting_starts):
            entries["points"] = points
    return entries


def _refuse_hidden_sittings(person_table: Table, pairs: Indices, is_repeat: Mask) -> None:
    """Refuse repeats that one column explains, or that are most of the rows, since those are no attempts.

    person_table  the columns that are no part of a question
    pairs         (rows,) a number for each pair of a sitting and an item
    is_repeat     (rows,) whether another row with the same pair counts instead
    """
    for column in person_table.columns:
        if column.role not in (None, Role.GROUP, Role.VERSION, Role.ID):
            continue
        if column.n_distinct > len(column) / _FEWEST_ROWS_PER_VALUE:
            continue
        if pd.Index(pairs * len(column.values) + column.codes).is_unique:
            first_repeats = person_table.mention_rows(np.flatnonzero(is_repeat)[:5])
            raise InputError(
                f"The same person and item recur on {first_repeats} and later, "
                f'each time with another {column.name}. Give --occasion "{column.name}" to keep them all, '
                "or --attempts first or last."
            )
    if is_repeat.mean() > 0.5:
        raise InputError(
            "Most rows repeat a person and an item. Name the column of persons with --id, or give "
            "--attempts first or last."
        )


def _is_shuffled(sittings: Indices, items: Column) -> bool:
    """Return whether anyone's items are listed in another order than that in which they first appear."""
    by_sitting = np.argsort(sittings, kind="stable")
    first_appearance = first_rows(items.codes)[items.codes[by_sitting]]
    goes_back = np.diff(first_appearance) < 0
    is_same_sitting = np.diff(sittings[by_sitting]) == 0
    return bool((goes_back & is_same_sitting).any())


# Any table with a row for each answer. In the Item Response Warehouse, `text` is the answer and `resp` its
# score.
LONG: FileLayout = FileLayout(
    "long",
    read_answer_rows,
    signs=lambda table: _names_items(_find_parts(table, LONG), fewest=2),
    headings={
        "item": "item itemid itemname itemnumber itemno itemcode questionname questionnumber questionno "
        "questionid qid",
        "stem": "question questiontext",
        "answer": "response answer choice option chosen selected selectedoption studentanswer "
        "studentresponse answervalue text resp value",
        "key": "key correctanswer rightanswer correctoption correctresponse",
        "points": "score points correct iscorrect autoscore resp",
        "possible": "possiblepoints pointspossible maxpoints maxscore outof",
    },
    clean=without_outer_tags,
    attempt_order="oldest first",
)


# From a list of entries to questions.


def _name_items(
    persons: Indices, entries: Parts, layout: FileLayout, settings: Settings
) -> tuple[Column, set[str]]:
    """Return the name of each entry's item, and the names of the items that cannot be told from another.

    persons  (entries,) whose each entry is
    entries  the parts, each with a row for every entry
    """
    ids = _item_column(entries).map(layout.clean).in_one_spelling()
    names = ids
    ambiguous: set[str] = set()
    if layout.is_named_by_stem and "stem" in entries:
        stems = entries["stem"].in_one_spelling()
        # Ids that each come with one stem tell equal stems apart. Otherwise they are places on the page.
        n_pairs = group_rows([ids, stems], len(ids)).max() + 1
        if "item" in entries and n_pairs == len(ids.values):
            names = _stem_for_each_id(ids, stems)
        else:
            names, ambiguous = _number_repeats(persons, stems)

    # In a small class, every question is one that few people had.
    if persons.max() >= SMALL_CLASS:
        names = _with_rare_names_hidden(names, settings)
    return names, ambiguous


def _stem_for_each_id(ids: Column, stems: Column) -> Column:
    """Return the ids replaced by their stems, of which equal ones are numbered in the order of their ids."""
    rows = sorted(first_rows(ids.codes), key=lambda row: natural_order(ids[row]))
    names = made_distinct(stems[row] or ids[row] for row in rows)
    name_of_id = {ids[row]: name for row, name in zip(rows, names, strict=True)}
    return ids.recode(name_of_id | {"": ""})


def _number_repeats(persons: Indices, names: Column) -> tuple[Column, set[str]]:
    """Return the names with (2), (3) added where a person has one again, and all the names concerned."""
    n_earlier = pd.Series(persons).groupby([persons, names.codes]).cumcount().to_numpy()
    repeats = np.flatnonzero((n_earlier > 0) & names.filled)
    if not len(repeats):
        return names, set()
    cells = names.cells()
    concerned = set(cells[repeats])
    for row in repeats:
        cells[row] += f" ({n_earlier[row] + 1})"
    return Column.from_cells(cells, names.name), concerned | set(cells[repeats])


def _with_rare_names_hidden(names: Column, settings: Settings) -> Column:
    """Return the names with a number in place of words that only one or two entries have.

    A damaged row may hold a person's name where the question belongs.
    """
    known = {*settings.known_items, *(item.stem for item in settings.expect)}
    hidden: dict[str, str] = {}
    for name, count in names.tally().items():
        is_id = " " not in name and any(map(str.isdigit, name))
        if name and count <= FEW and not is_id and name not in known:
            hidden[name] = f"{_RARE_QUESTION} {len(hidden) + 1})"
    return names.recode(hidden)


def _pivot(
    entries: Parts, persons: Indices, items: Column, n_persons: int, ambiguous: set[str]
) -> list[Question]:
    """Return a question for each item of a list of entries, in order of first appearance.

    entries    the parts, each with a row for every entry
    persons    (entries,) whose each entry is, numbered below `n_persons`
    items      the name of each entry's item. Entries without one are skipped
    ambiguous  the names under which different questions may be mixed, which are therefore unusable
    """
    check_test_size(n_persons, len(items.values) - ("" in items.values))
    all_entries = question_from_parts(entries)
    rows_in_item_order = np.argsort(items.codes, kind="stable")
    rows_by_item = np.split(rows_in_item_order, np.cumsum(items.counts)[:-1])

    questions = []
    for name, rows in zip(items.values, rows_by_item, strict=True):
        if not name:
            continue
        question = join_pieces([(persons[rows], all_entries.take(rows))], n_persons)
        details: Parts = {
            part: entries[part].take(rows) for part in ("stem", "kind", "options") if part in entries
        }
        question = replace(with_kind_and_options(question, details), name=name)
        if "stem" in details and not name.startswith(_RARE_QUESTION):
            question = replace(question, stem=details["stem"].commonest)
        if name in ambiguous:
            question = replace(question, unusable="different questions share this text")
        questions.append(question)
    return questions
