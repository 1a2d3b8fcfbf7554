"""The shape with a row per person and a column per item, in which the items must be told from the rest.

    id,section,Q1,Q2,Q3,total
    KEY,,B,A,D,
    101,North,B,C,D,2

A column's heading and values settle most cases. For the others, the columns that the key names, or else the
families of names such as Q1 to Q30, show what an item looks like in this file. Rows that hold the key or the
items' points are then taken out from among the people.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from foilscope.arrays import Indices, Mask
from foilscope.errors import InputError
from foilscope.notes import listing
from foilscope.readers.draft import MISSING_KIND, Draft, Naming, Question
from foilscope.readers.layouts.description import FileLayout
from foilscope.readers.privacy import FEW, SMALL_CLASS, is_code
from foilscope.readers.roles import is_free_text, role_by_name, role_of
from foilscope.readers.settings import Settings
from foilscope.readers.table import IDENTIFYING_ROLES, NAMING_ROLES, SAMPLE_SIZE, Column, Role, Table
from foilscope.readers.text import Matcher, fold, parse_number, select, squash, tidy

# A column with more different numbers than this is a measure, such as a score or an age, and no item.
_MOST_NUMBERED_OPTIONS = 12
# A test has common labels, such as A to E, if this share of its items are mostly answered with shared ones.
_LEAST_SHARING = 0.7
# A heading of so many words is a question's wording.
_FEWEST_WORDS_IN_STEM = 5
# A column without a heading holds ids if it has this many different values for each row.
_LEAST_DISTINCT_IDS = 0.9
# In a table of fewer rows, a person's answers in words can all be unique, as a second header's are.
_FEWEST_ROWS_FOR_UNIQUE_TEXTS = 12

# The id of a row that holds the key, perhaps with a version's letter.
_KEY_LABEL = re.compile(
    r"[\W_]*((answer[ _-]?)?keys?|correct([ _-]?answers?)?|solutions?)([ _-]\w)?[\W_]*", re.IGNORECASE
)
# The label of a row that has each item's worth.
_POINTS_LABEL = re.compile(r"\W*((possible |max )?points( possible)?|marks|weights?)\W*", re.IGNORECASE)
# Words that people write beside KEY on a key sheet, and which are no one's name.
_KEY_SHEET_WORDS = re.compile(r"key|answer|master|test|exam|quiz|version|form", re.IGNORECASE)
_NUMBERED_HEADING = re.compile(r"(?P<prefix>\D*)(?P<number>\d{1,6})(?P<suffix>\D*)")
# A heading such as Q1_confidence.
_ABOUT_AN_ITEM = re.compile(r"(?P<item>.*\d)[ _.-]*[^\W\d]{2,}")


def read_wide(table: Table, layout: FileLayout, settings: Settings) -> Draft:
    """Return a draft with a question for each of the `table`'s columns that is an item."""
    has_header = any(table.names)
    if has_header:
        table = _without_second_header(table)
    table = _with_nameless_columns_marked(table, has_header)
    table = table.with_roles(_roles_of_columns(table, settings))
    if not has_header:
        table = _with_numbered_items(table)

    draft = draft_from_roles(table, first_row_is_key=bool(settings.first_row_is_key))
    return _with_points_columns(draft) if has_header else replace(draft, naming=Naming.NONE)


WIDE = FileLayout("wide", read_wide)


def draft_from_roles(table: Table, first_row_is_key: bool = False) -> Draft:
    """Return the draft of a table whose items are known, with its empty, key and points rows taken out.

    table             every column has a name, and every column but the items has a role
    first_row_is_key  whether the first row holds the key, even if no id says so
    """
    table = table.leave_out(_spacer_rows(table), "empty")
    items = [column for column in table.columns if column.role is None]
    n_uses = Counter(column.name for column in items)
    repeated = [name for name in n_uses if n_uses[name] > 1]
    if repeated:
        raise InputError(f"Two columns have the same name: {listing(repeated)}. Give each item its own.")
    questions = [
        Question(column.name, column, column.title, options=column.order, option_texts=column.value_labels)
        for column in items
    ]
    return use_key_rows(Draft(questions, table.without(items)), first_row_is_key)


def family(name: str) -> str:
    """Return the family of a heading: Q1, Q12 and Q3b are all of `q#`. One without a number gives ""."""
    match = re.match(r"(\D*)\d", fold(name))
    return match[1] + "#" if match else ""


def numbered_series(columns: Iterable[Column]) -> dict[tuple[str, str], dict[int, Column]]:
    """Return the series of `columns` whose headings differ only in their number, such as Q1_key to Q9_key.

    The result is (squashed text before the number, that after it) -> number -> column.
    """
    series: dict[tuple[str, str], dict[int, Column]] = defaultdict(dict)
    for column in columns:
        if heading := _NUMBERED_HEADING.fullmatch(column.name):
            series[squash(heading["prefix"]), squash(heading["suffix"])][int(heading["number"])] = column
    return dict(series)


# Headings.


def _without_second_header(table: Table) -> Table:
    """Return the table with its first row as the columns' titles, if it has words that nobody else gave."""
    titled = [column for column in table.columns if tidy(column[0]) and role_by_name(column.name) is None]
    if len(table) < 4 or len(titled) < 3 or not all(map(_starts_with_title, titled)):
        return table
    # A column of names has no value twice, but most columns of a test do. If none did, every row would be
    # unique.
    n_recurring = sum(len(column.values) < len(column) for column in titled)
    if n_recurring <= len(titled) / 2:
        return table
    # In a small class a person's words can be unique too, unless everyone else answered in letters.
    n_lettered = sum(column.take(slice(1, None)).has_single_characters for column in titled)
    if len(table) < _FEWEST_ROWS_FOR_UNIQUE_TEXTS and n_lettered < len(titled) / 2:
        return table
    table = table.replacing({column: replace(column, title=tidy(column[0])) for column in titled})
    return table.leave_out(table.only_row(0), "a second header, with texts")


def _starts_with_title(column: Column) -> bool:
    """Return whether the first cell is a text that no other row has."""
    return len(tidy(column[0])) > 1 and column.count_of(0) == 1


def _with_nameless_columns_marked(table: Table, has_header: bool) -> Table:
    """Return the table with roles for the columns that lack a heading.

    The first holds the ids if its values all differ. Where other columns have headings, the rest are no
    items.
    """
    marked = {}
    for position, column in enumerate(table.columns):
        if column.name:
            continue
        could_be_ids = position == 0 and column.n_distinct >= column.filled.sum() > 1
        if has_header and could_be_ids:
            marked[column] = replace(column, name="id", role=Role.ID)
        elif has_header:
            marked[column] = replace(column, name=f"no. {position + 1} (no name)", role=Role.OTHER)
        # Without a header, a few different letters are more likely the first item's answers.
        elif could_be_ids and not column.has_single_characters:
            marked[column] = replace(column, role=Role.ID)
    return table.replacing(marked)


def _with_numbered_items(table: Table) -> Table:
    """Return a table that had no header with its items numbered from 1, and its other columns by position."""
    columns = []
    n_items = 0
    for position, column in enumerate(table.columns, 1):
        n_items += column.role is None
        columns.append(replace(column, name=f"column {position}" if column.role else str(n_items)))
    message = "There is no header, so the items are numbered from 1."
    return table.with_columns(columns).with_note("no_header", message)


# Which columns are items.


def _roles_of_columns(table: Table, settings: Settings) -> dict[Column, Role | None]:
    """Return each column's role, which is None for just the items."""
    names = table.names
    no_items = select(names, [*settings.person_columns, *settings.ignore], strict=False)
    chosen = set(select(names, settings.items)) if any(names) else set()
    keyed = set(filter(None, map(Matcher(names).find, settings.known_items)))

    roles: dict[Column, Role | None] = {}
    for column in table.columns:
        if column.name in no_items or (chosen and column.name not in chosen):
            roles[column] = role_of(column) or Role.OTHER
        elif column.name in chosen or column.name in keyed:
            roles[column] = None
        else:
            roles[column] = role_of(column) or _role_if_scattered(column)

    if not chosen:
        candidates = [column for column in table.columns if roles[column] is None]
        for column in _unlike_items(candidates, keyed, settings.key_length):
            roles[column] = Role.TEXT if _is_answered_in_words(column) else Role.OTHER
    return roles


def _role_if_scattered(column: Column) -> Role | None:
    """Return the role of a column in which hardly any two people agree, and None for any other."""
    if not is_free_text(column):
        return None
    if not column.name and column.n_distinct >= _LEAST_DISTINCT_IDS * len(column):
        n_like_ids = sum(re.fullmatch(r"[\w-]*\d\w*", value) is not None for value in column.sample)
        if n_like_ids > len(column.sample) / 2:
            return Role.ID
    return Role.OTHER if column.is_numeric else Role.TEXT


def _is_answered_in_words(column: Column) -> bool:
    """Return whether a column is named like a question, as Q7 is, and holds words."""
    return bool(family(column.name)) and not all(map(is_code, column.sample)) and not column.is_numeric


def _is_worded_among_lettered(column: Column, labels: set[str]) -> bool:
    """Return whether a column holds words in a test whose items share these `labels`.

    It then asks for names or remarks, if the key passes it over or no two people agree.
    """
    return bool(labels) and _is_answered_in_words(column) and not _is_mostly_among(column, labels)


def _is_measure(column: Column) -> bool:
    """Return whether a column has more different numbers than an item has options."""
    return column.n_distinct > _MOST_NUMBERED_OPTIONS and column.is_numeric and not column.order


def _unlike_items(candidates: list[Column], keyed: set[str], key_length: int | None) -> list[Column]:
    """Return those of the candidates that are no items.

    candidates  the columns that show no role by themselves
    keyed       the names of the columns that the key or a model names
    key_length  the number of entries in the key, if it has one for each item
    """
    sure_items = [column for column in candidates if column.name in keyed] or _in_families(candidates)
    if sure_items:
        return _unlike_sure_items(candidates, sure_items, are_keyed=bool(keyed))
    if key_length == len(candidates):
        return []
    # Where no column is sure to be an item, each is compared with all the others, if they are enough.
    labels = _common_labels(candidates) if len(candidates) >= 4 else set()
    doubtful = [column for column in candidates if column.sample and not _is_headed_by_stem(column)]
    return [column for column in doubtful if not _has_like_answers(column, labels)]


def _is_headed_by_stem(column: Column) -> bool:
    return column.name.endswith(("?", ":")) or len(column.name.split()) >= _FEWEST_WORDS_IN_STEM


def _in_families(candidates: list[Column]) -> list[Column]:
    """Return the candidates in families such as Q1 to Q30, or none unless those are half of them or more."""
    sizes = Counter(family(column.name) for column in candidates)
    members = [column for column in candidates if family(column.name) and sizes[family(column.name)] >= 2]
    members = [column for column in members if not _is_measure(column)] or members
    return members if len(members) >= len(candidates) / 2 else []


def _common_labels(items: list[Column]) -> set[str]:
    """Return the labels that several `items` have, such as A to E, or none if most have their own options."""
    answered = [column for column in items if _label_counts(column)]
    n_items_with = Counter(label for column in answered for label in _label_counts(column))
    labels = {label for label, n_items in n_items_with.items() if n_items > 1 or label == "a"}
    n_sharing = sum(_is_mostly_among(column, labels) for column in answered)
    return labels if n_sharing >= _LEAST_SHARING * len(answered) else set()


def _is_mostly_among(column: Column, labels: set[str]) -> bool:
    """Return whether half of a column's answers or more are among the `labels`."""
    counts = _label_counts(column)
    n_among = sum(counts[label] for label in labels.intersection(counts))
    return n_among >= max(1, counts.total()) / 2


def _has_like_answers(column: Column, labels: set[str]) -> bool:
    """Return whether a column's values could be answers to an item of a test with these common `labels`."""
    # A total may share its low values with the options, but has many more.
    if _is_measure(column) and column.n_distinct > 2 * len(labels):
        return False
    if labels:
        return _is_mostly_among(column, labels)
    # A whole class may choose the same letter, but a constant word is a label such as the topic.
    is_constant = len(column.values) == 1 and len(column) >= SMALL_CLASS
    return not (is_constant and len(column[0]) > 1)


def _label_counts(column: Column) -> Counter[str]:
    """Return how often each label occurs. A to E all count as a, since a small class may not use them all."""
    counts: Counter[str] = Counter()
    for value, count in zip(column.values[:SAMPLE_SIZE], column.counts[:SAMPLE_SIZE].tolist(), strict=True):
        if tidy(value) in MISSING_KIND:
            continue
        number = parse_number(value)
        label = fold(value) if number is None else f"{number:g}"
        counts["a" if label in ("b", "c", "d", "e") else label] += count
    return counts


def _unlike_sure_items(candidates: list[Column], sure_items: list[Column], are_keyed: bool) -> list[Column]:
    """Return the candidates too unlike the `sure_items`. With `are_keyed`, the key named those items."""
    labels = _common_labels(sure_items)
    item_names = {column.name for column in sure_items}
    item_families = set(map(family, item_names)) - {""}
    family_sizes = Counter(family(column.name) for column in candidates)
    among_items = range(candidates.index(sure_items[0]), candidates.index(sure_items[-1]))

    def is_item(column: Column) -> bool:
        """Return whether a column is in a family of items, or has their answers and stands among them."""
        if are_keyed:
            about = _ABOUT_AN_ITEM.fullmatch(column.name)
            if about and about["item"] in item_names:
                return False
            if _is_worded_among_lettered(column, labels):
                return False
        column_family = family(column.name)
        has_relatives = column_family and family_sizes[column_family] >= 2
        if column_family in item_families or (has_relatives and not _is_measure(column)):
            return True

        has_like_name = bool(column_family) or not item_families
        stands_among_items = candidates.index(column) in among_items
        return _has_like_answers(column, labels) and (has_like_name or stands_among_items)

    sure = set(sure_items)
    unlike = [column for column in candidates if column not in sure and not is_item(column)]
    if are_keyed:
        return unlike
    # A tiny class has too few names to be known as free text by their number.
    all_differ = [column for column in sure_items if column.n_distinct == len(column) > FEW]
    return unlike + [column for column in all_differ if _is_worded_among_lettered(column, labels)]


def _with_points_columns(draft: Draft) -> Draft:
    """Return the draft with the points or the key from columns such as Q1_score, if every item has one."""
    totals = {squash(column.name): column for column in draft.people.by_role(Role.TOTAL)}
    for ending in ("score", "points", "mark", "correct"):
        headings = {question: squash(question.name) + ending for question in draft.questions}
        if not all(heading in totals for heading in headings.values()):
            continue
        columns = {question: totals[heading] for question, heading in headings.items()}
        if ending == "correct" and all(column.n_distinct == 1 for column in columns.values()):
            with_keys = [replace(question, stated_keys=column) for question, column in columns.items()]
            draft = draft.with_questions(with_keys)
        elif all(column.is_numeric for column in columns.values()):
            with_points = [replace(question, earned=column) for question, column in columns.items()]
            draft = draft.with_questions(with_points)
    return draft


# Rows that are no people.


def _spacer_rows(table: Table) -> Mask:
    """Return the empty rows that are no people.

    Where all other rows have an id or the like, that is every empty row. Otherwise an empty row is a person
    who answered nothing, unless several of them end the file.
    """
    is_void = table.void_rows()
    if not is_void.any():
        return is_void
    if any(column.filled[~is_void].all() for column in table.by_role(*Role)):
        return is_void
    is_trailing = np.logical_and.accumulate(table.empty_rows()[::-1])[::-1]
    return is_trailing & (is_trailing.sum() > 1)


def use_key_rows(draft: Draft, first_row_is_key: bool) -> Draft:
    """Return the draft with the key and the points from the rows that hold them, and without those rows.

    draft             has a question for each column of items
    first_row_is_key  whether the first row holds the key, even if no id says so
    """
    draft = _use_points_row(draft)
    is_key = draft.people.only_row(0) & first_row_is_key
    for column in draft.people.by_role(*IDENTIFYING_ROLES, Role.TEXT, Role.OTHER):
        for row in np.flatnonzero(column.where(_KEY_LABEL.fullmatch)).tolist():
            is_key[row] |= column.role is Role.ID or not _names_a_person(draft.people, row)
    if not is_key.any():
        return draft

    key_rows = _key_row_for_each_row(draft, np.flatnonzero(is_key))
    questions = [
        replace(question, stated_keys=question.answers.take(key_rows).map(tidy))
        for question in draft.questions
    ]
    return draft.with_questions(questions).leave_out(is_key, "the key, not a person")


def _use_points_row(draft: Draft) -> Draft:
    """Return the draft with each item's worth from a row named Points, near the top or the end."""
    rows = range(len(draft))
    for column in draft.people.columns[:3]:
        for row in [*rows[:3], *rows[-3:]]:
            if not _POINTS_LABEL.fullmatch(column[row]):
                continue
            worths = [question.answers[row] for question in draft.questions]
            if worths and None not in map(parse_number, worths):
                draft = draft.with_questions(map(Question.with_worth, draft.questions, worths))
                return draft.leave_out(draft.people.only_row(row), "each item's points, not a person")
    return draft


def _names_a_person(people: Table, row: int) -> bool:
    """Return whether a row has a first name or an address, which shows that its Key is a surname."""
    for column in people.by_role(*NAMING_ROLES):
        # A column that many share, such as the teacher's name, is filled in on the key sheet too.
        is_personal = column.n_distinct > len(column) / 3
        has_word = re.search(r"[^\W\d_]{2}", column[row])
        if is_personal and has_word and not _KEY_SHEET_WORDS.search(column[row]):
            return True
    return False


def _key_row_for_each_row(draft: Draft, key_rows: Indices) -> Indices:
    """Return for each row the row of its key: the one key there is, or that of the row's version."""
    keys = {tuple(fold(question.answers[row]) for question in draft.questions) for row in key_rows}
    if len(keys) == 1:
        return np.full(len(draft), key_rows[0])
    if draft.versions is not None:
        versions = draft.versions.map(fold)
        row_of_version = {versions[row]: row for row in key_rows}
        if len(row_of_version) == len(key_rows) == len(versions.values):
            return np.array([row_of_version[version] for version in versions.values])[versions.codes]
    raise InputError(
        f"There are different keys on {draft.people.mention_rows(key_rows)}. "
        "Several versions need a column named form, with one key row for each, and a form map (--forms)."
    )
