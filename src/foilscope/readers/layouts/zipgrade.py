"""ZipGrade's full export: `Stu1`, `PriKey1`, `Points1` and `Mark1` for each item."""

from foilscope.readers.draft import Draft, Question
from foilscope.readers.settings import Settings
from foilscope.readers.table import Table


def recognises(table: Table) -> bool:
    return bool(table.numbered("stu#") and table.numbered("prikey#"))


def read(table: Table, settings: Settings) -> Draft:
    answers, keys, points, marks = (
        table.numbered(f"{part}#") for part in ("stu", "prikey", "points", "mark")
    )
    questions = [
        Question(str(n), column, right=keys.get(n), earned=points.get(n)) for n, column in answers.items()
    ]
    people = table.without(column for part in (answers, keys, points, marks) for column in part.values())
    return Draft(questions, people, naming="numbers")
