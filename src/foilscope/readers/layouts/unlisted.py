"""Refuse an export that no layout recognises, if it shows signs of being more than a plain table.

Read as a column for each item, such an export would have its points, keys or question numbers analysed as if
they were answers. Each check here returns what it saw, in words for the user, or "" if it saw nothing.
"""

import re
from dataclasses import replace
from itertools import permutations

import numpy as np

from foilscope.errors import InputError
from foilscope.readers.draft import Draft
from foilscope.readers.layouts.wide import family, numbered_series
from foilscope.readers.privacy import FEW, SMALL_CLASS, looks_like_name
from foilscope.readers.settings import Settings
from foilscope.readers.table import IDENTIFYING_ROLES, NAMING_ROLES, Column, Role, first_rows, group_rows
from foilscope.readers.text import Matcher, mention, squash

# So many rows and columns are enough to show how a table is built.
_ROWS_TRIED = 400
_COLUMNS_TRIED = 60
# A heading of more words than this is a question's wording, and no person's name.
_MOST_WORDS_IN_NAME = 4
# A table with a row per answer has at most so many columns that pass for items.
_MOST_COLUMNS_IF_LONG = 20
# As a rule it has no more than these: the question, the answer and the key.
_FEW_COLUMNS = 3
# Two columns are crossed by design if this share of the pairs of their values have the same number of rows.
_LEAST_BALANCE = 0.97
# With fewer pairs than this, those numbers could be the same by chance.
_FEWEST_PAIRS = 12
# One column follows from another if minus the log of the chance of their agreement is above this.
_LEAST_EVIDENCE = 10
# The table is refused if one in so many of its columns follows from another. Two items may do so by design.
_COLUMNS_PER_FOLLOWER = 6
# The columns add up to a total if they come within `_ROUNDING` of it on more than this share of the rows.
_MOSTLY_EQUAL = 0.8
_ROUNDING = 0.05
# A row is no person's if it has unique values in more than this share of the columns. Among few people such
# values are common, so the share is higher there.
_MOST_UNIQUE_CELLS = 0.5
_MOST_UNIQUE_CELLS_IF_FEW = 0.9
# With fewer rows than this, a column may be constant because everyone gave the right answer.
_FEWEST_ROWS_FOR_CONSTANT = 5

_ITEM_NAME = re.compile(r"(q|item|question)[ _.]?\d{1,3}\b.*", re.IGNORECASE)
# The end of a heading such as `Q. 1 /1.00` or `Question 1 (2 pts)`.
_WORTH_IN_HEADING = re.compile(r"\d ?/ ?\d+[.,]\d\d$|\([\d.,]+ (pts|points?)\)$")


def refuse_unless_plain(draft: Draft, settings: Settings) -> None:
    """Refuse a wide table's `draft` with what was seen, if it has another structure.

    A column that the key in the `settings` names is an item, whatever it looks like.
    """
    items = [replace(question.answers, name=question.name) for question in draft.questions]
    keyed = Matcher(settings.known_items)
    unkeyed = [column for column in items if keyed.find(column.name) is None]

    _refuse(_rows_are_questions(draft, unkeyed), "Turn it round, as with a spreadsheet's Paste Transposed")
    _refuse(
        _person_on_many_rows(draft, items, settings),
        'Name the person with --id, and the parts as in --columns "item=Task,answer=Given,key=Right"',
    )
    if not settings.scale:
        _refuse(
            _columns_that_follow(items, unkeyed) or _parallel_series(unkeyed),
            "Name the items with --items, or the parts as in "
            '--columns "answer=Resp *,key=Key *,points=Pts *"',
        )
    if not settings.scale and not settings.key:
        _refuse(_columns_hold_points(draft, unkeyed), "Export the answers, or give --scale")
    _refuse(_rows_unlike_people(draft, items), "Remove what is no person's")


def _refuse(seen: str, advice: str) -> None:
    """Refuse the table if anything was `seen`."""
    if seen:
        raise InputError(
            f"This is no plain table with a row per person and a column per item: {seen}. {advice}. "
            "If it is one after all, give --layout wide."
        )


def _rows_are_questions(draft: Draft, unkeyed: list[Column]) -> str:
    """Look for questions down the side or people across the top, whose names must not become the items'."""
    if len(draft) <= 2:
        return ""
    seen = "the rows are questions"
    for column in [*draft.people.columns, *unkeyed[:2]]:
        has_item_heading = squash(column.name) in ("item", "question")
        has_item_names = all(map(_ITEM_NAME.fullmatch, column.sample))
        if (has_item_heading or has_item_names) and column.n_distinct == len(draft):
            return seen
    short_headings = [column.name for column in unkeyed if len(column.name.split()) <= _MOST_WORDS_IN_NAME]
    are_names = sum(map(looks_like_name, short_headings)) > len(unkeyed) / 2
    return seen if are_names and len(unkeyed) > len(draft) else ""


def _person_on_many_rows(draft: Draft, items: list[Column], settings: Settings) -> str:
    """Look for a row per answer: one column lists the same questions or options for each value of another."""
    people = draft.people
    # A table of answer patterns with their counts crosses its columns too.
    if len(items) > _MOST_COLUMNS_IF_LONG or people.by_role(Role.COUNT):
        return ""
    # If most rows have a name of their own, the rows are people.
    if any(len(column.values) > len(draft) / 2 for column in people.by_role(*NAMING_ROLES)):
        return ""
    has_few_columns = len(items) <= _FEW_COLUMNS
    identifying = people.by_role(*IDENTIFYING_ROLES)
    # In a narrow table, the column of questions may have been taken for one on people.
    chosen = Matcher(settings.person_columns)
    unexplained = [
        column for column in people.by_role(Role.OTHER, Role.TEXT, Role.ID) if not chosen.find(column.name)
    ]
    could_list_questions = [*items, *unexplained] if has_few_columns else items

    # Both columns need three values or more, each on three rows or more on average.
    repeating = [
        column for column in {*identifying, *unexplained, *items} if 3 <= len(column.values) <= len(draft) / 3
    ]
    repeating.sort(key=lambda column: (-len(column.values), column.name))
    for persons, questions in permutations(repeating, 2):
        are_one_family = family(questions.name) and family(questions.name) == family(persons.name)
        if are_one_family or questions not in could_list_questions:
            continue
        rows_per_pair = np.bincount(group_rows([persons, questions], len(draft)))
        n_pairs = len(rows_per_pair)
        questions_per_person = n_pairs / len(persons.values)
        is_crossed = questions_per_person >= max(3, len(questions.values) / 2)
        is_balanced = np.bincount(rows_per_pair).max() >= max(_FEWEST_PAIRS, _LEAST_BALANCE * n_pairs)
        # Where each person met other questions the columns are not crossed, but still no pair recurs.
        is_sparse = has_few_columns and persons in identifying and n_pairs == len(draft)
        if is_sparse or (is_crossed and is_balanced):
            return f"each value of {persons.name} is on several rows, one for each {questions.name}"
    return ""


def _columns_that_follow(items: list[Column], unkeyed: list[Column]) -> str:
    """Look for columns that follow from others, as points do from answers.

    A column follows from a source column if rows that agree in the source always agree in it. By chance, two
    rows agree in it with probability a = sum_v share_v^2 over its values v. Each row but the first with each
    of the source's values must agree with an earlier one, so the evidence against chance is

        -log(a) (filled rows - the source's number of values)
    """
    if not unkeyed:
        return ""
    codes = [column.take(slice(_ROWS_TRIED)).codes for column in items]
    # (rows, items) the first row that has the same value in that column.
    first_alike = np.column_stack([first_rows(column)[column] for column in codes])
    n_values = np.array([len(column.values) for column in items])

    followers = []
    # Only some columns are tried. Answers and points may alternate, so the step is odd and meets both.
    step = len(unkeyed) // _COLUMNS_TRIED * 2 + 1
    for column in unkeyed[::step]:
        position = items.index(column)
        cells = codes[position]
        counts = np.bincount(cells[column.filled[:_ROWS_TRIED]])
        if not counts.any():
            continue
        chance_agreement = np.sum((counts / counts.sum()) ** 2)
        evidence = -np.log(chance_agreement) * (counts.sum() - n_values)
        always_agrees = (cells[first_alike] == cells[:, None]).all(axis=0)
        # Of two columns that follow from each other, only the later one counts.
        could_be_source = (n_values > n_values[position]) | (np.arange(len(items)) < position)
        if np.any(could_be_source & always_agrees & (evidence > _LEAST_EVIDENCE)):
            followers.append(column.name)

    n_tried = min(len(items), _COLUMNS_TRIED / 2)
    if len(followers) < max(2, n_tried / _COLUMNS_PER_FOLLOWER):
        return ""
    return f"{mention('column', followers)} follow from others, as points do from answers"


def _parallel_series(columns: list[Column]) -> str:
    """Look for two series with the same numbers, such as Q1 and Q1_key, of which one holds no answers."""
    series = numbered_series(columns)
    long_enough = [name for name, members in series.items() if len(members) >= 3]
    for first_name, second_name in permutations(long_enough, 2):
        first, second = series[first_name], series[second_name]
        if first.keys() != second.keys():
            continue
        # Q1_time describes Q1, while Q1a and Q1b, or the items of two scales, stand on their own.
        prefix, suffix = second_name
        is_named_as_detail = prefix == first_name[0] and len(suffix) > 1
        if is_named_as_detail or _holds_details(second, answers=first):
            number = next(iter(first))
            examples = f"{first[number].name} and {second[number].name}"
            return f"each question has several columns, such as {examples}"
    return ""


def _holds_details(details: dict[int, Column], answers: dict[int, Column]) -> bool:
    """Return whether a series of columns holds the keys, the points or further boxes of that of `answers`."""
    are_constant = all(column.n_distinct == 1 for column in details.values())
    n_rows = max(map(len, details.values()))
    if are_constant and n_rows >= _FEWEST_ROWS_FOR_CONSTANT:
        return True
    answer_labels = {label for column in answers.values() for label in column.sample}
    detail_labels = {label for column in details.values() for label in column.sample}
    if all(map(str.isalpha, answer_labels)) and all(map(str.isdecimal, detail_labels)):
        return True
    # With a box for each option, nobody has a 1 in two boxes of one question.
    both_ticked = (np.any(column.numbers() * details[number].numbers()) for number, column in answers.items())
    return detail_labels == {"0", "1"} and not any(both_ticked)


def _columns_hold_points(draft: Draft, unkeyed: list[Column]) -> str:
    """Look for a worth in the headings, or for columns that add up to the total. Scores of 0 and 1 pass."""
    if any(_WORTH_IN_HEADING.search(column.name) and column.is_numeric for column in unkeyed):
        return "the columns hold points, not answers"
    totals = draft.people.by_role(Role.TOTAL)
    if not totals or not all(column.is_numeric for column in unkeyed):
        return ""
    points = np.nan_to_num([column.take(slice(_ROWS_TRIED)).numbers() for column in unkeyed])
    if np.isin(points, (0, 1)).all():
        return ""
    sums = points.sum(axis=0)
    for total in totals:
        gaps = np.abs(sums - total.take(slice(_ROWS_TRIED)).numbers())
        if np.mean(gaps < _ROUNDING) > _MOSTLY_EQUAL:
            return "the columns add up to the total, as points do"
    return ""


def _rows_unlike_people(draft: Draft, items: list[Column]) -> str:
    """Look for a second header or a footer: a row with unique values where people chose among a few."""
    # Among typed answers, many values are unique in any case.
    choices = [column for column in items if (column.counts <= FEW).sum() <= len(column.values) / 2 + 1]
    if len(draft) < SMALL_CLASS or len(choices) < max(3, len(items) / 2):
        return ""
    most_unique = _MOST_UNIQUE_CELLS if len(draft) >= 2 * SMALL_CLASS else _MOST_UNIQUE_CELLS_IF_FEW

    rows = range(len(draft))
    odd_rows = []
    for row in [*rows[:3], *rows[-5:]]:
        is_unique = [_is_nobody_elses(column, row) for column in choices[:_COLUMNS_TRIED]]
        if np.mean(is_unique) > most_unique:
            odd_rows.append(row)
    if not odd_rows:
        return ""
    where = draft.people.mention_rows(np.array(odd_rows))
    return f"the values on {where} are nobody else's, like a header's or a footer's"


def _is_nobody_elses(column: Column, row: int) -> bool:
    """Return whether a row's cell is unique, and no mere letter or digit like those that others chose."""
    text = column[row].strip()
    is_digit_among_letters = text.isdigit() and column.commonest.isalpha()
    return column.count_of(row) == 1 and (len(text) > 1 or is_digit_among_letters)
