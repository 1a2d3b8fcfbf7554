"""The demo's quiz as a Canvas export with names, unequal points and an essay, and a count of its grades."""

import csv
import io

from foilscope.demo import demo_responses

HOSTILE = "<img src=x onerror=window.pwned=1>"
RIGHT_ON_14 = "It becomes four times as large"


def write_export(path, n_persons, seed=0, first_id=101):
    responses = demo_responses(n_persons, seed)
    header = ["name", "id", "sis_id", "section", "attempt"]
    for place, item in enumerate(responses.items):
        header += [f"{first_id + place}: {item.stem}{HOSTILE * (place == 13)}", f"{1 + place % 3}.0"]
    rows = [[*header, f"{first_id + 24}: Explain one of your answers.", "4.0", "score"]]
    for row, codes in enumerate(responses.codes.tolist()):
        number = 1000 * (seed + 1) + row
        cells = []
        for place, (item, code) in enumerate(zip(responses.items, codes, strict=True)):
            text = item.texts[code].replace(",", "\\,") if code >= 0 else ""
            cells += [text, float(1 + place % 3) * (code >= 0 and item.options[code] in item.key)]
        cells += [f"I thought about it for {number} seconds, and then wrote what came to mind.", row % 9 / 2]
        name = ["=SUM(1)", HOSTILE][row] if row < 2 else f"Zoë Quux{number}"
        rows.append([name, number, f"00{number}", "Physics 1", 1, *cells, sum(cells[1::2])])
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(rows)
    return path


def count_grades(path, right=None, dropped=(), credited=()):
    """By Canvas id, from the file's text alone. Questions count from 1; `right` gives some new keys."""
    header, *rows = csv.reader(io.StringIO(path.read_text("utf-8")))
    grades = dict.fromkeys((row[1] for row in rows), 0.0)
    for row in rows:
        for question, column in enumerate(range(5, len(header) - 1, 2), 1):
            worth, earned = float(header[column + 1]), float(row[column + 1])
            if question in (right or {}):
                earned = worth * (row[column].replace("\\,", ",") in right[question])
            grades[row[1]] += 0 if question in dropped else worth if question in credited else earned
    return grades


def canvas_grades(text):
    """The grades in a file for Canvas's gradebook, and the points possible."""
    header, possible, *rows = csv.reader(io.StringIO(text))
    assert header[:5] == ["Student", "ID", "SIS User ID", "SIS Login ID", "Section"]
    assert (len(header), possible[0]) == (6, "Points Possible")
    return {row[1]: float(row[5]) for row in rows}, float(possible[5])
