"""One simulated quiz, and a writer of it for every layout. Each writer returns rows of cells."""

import csv
import io
import json

import numpy as np

import foilscope as fs

LETTERS = "ABCD"
STEMS = [
    "A ball is dropped. Its speed:",
    "Which force acts on a book at rest?",
    "What is the unit of power?",
    "A cart turns left, so a passenger leans",
    "Ratio: how does the current change?",
    "Which graph shows constant velocity?",
]
TEXTS = [
    ["rises", "falls", "stays the same", "rises, then falls"],
    ["None", "gravity", "the table's push", "gravity and the push"],
    ["watt", "joule", "newton", "N/A"],
    ["left", "right", "forward - a little", "not at all"],
    ["1: 2", "2: 1", "it doubles; then stops", "no change"],
    ["the flat line", "the slope", "the curve", "the café sign"],
]
KEY = "ADABBA"
NAMES = [f"Q{n}" for n in range(1, 7)]
KEYS = dict(zip(NAMES, KEY, strict=True))


def _answers():
    rng = np.random.default_rng(3)
    chosen = np.where(rng.random((40, 6)) < 0.4, list(KEY), rng.choice(list(LETTERS), (40, 6)))
    chosen[[2, 7, 19], [0, 3, 5]] = ""
    return chosen.tolist()


ANSWERS = _answers()
IDS = [f"{n:05}" for n in range(101, 141)]
PEOPLE = list(enumerate(zip(IDS, ANSWERS, strict=True), 1))


def text(item, letter):
    return TEXTS[item][LETTERS.index(letter)] if letter else ""


def points(item, letter):
    return int(letter == KEY[item])


def total(answers):
    return sum(points(*pair) for pair in enumerate(answers))


def flat(groups):
    return [cell for group in groups for cell in group]


def as_csv(rows, **dialect):
    out = io.StringIO()
    csv.writer(out, **dialect).writerows(rows)
    return out.getvalue()


def read(rows, *key, **options):
    """Read rows of cells, or text, as a file."""
    return fs.read(file(rows), *key, **options)


def file(rows):
    return io.StringIO(rows if isinstance(rows, str) else as_csv(rows))


def letters(responses):
    """The answers and the key, with option texts turned back into letters."""

    def letter(item, label):
        place = STEMS.index(item.stem) if item.stem in STEMS else responses.items.index(item)
        return LETTERS[TEXTS[place].index(label)] if label in TEXTS[place] else label

    order = sorted(responses.items, key=lambda item: STEMS.index(item.stem) if item.stem in STEMS else 0)
    frame = responses.to_frame().fillna("")
    answers = [[letter(item, label) for label in frame[item.name]] for item in order]
    key = "".join(letter(item, label) for item in order for label in item.key)
    return np.array(answers).T.tolist(), key


def notes(responses, kind=None):
    return " ".join(note.message for note in responses.notes if kind in (None, note.kind))


def wide():
    header = ["id", "name", "email", "section", *NAMES, "total"]
    return [header] + [
        [id, f"Student {n}", f"s{n}@example.org", "AB"[n % 2], *row, total(row)] for n, (id, row) in PEOPLE
    ]


def bare():
    return [list(NAMES), *map(list, ANSWERS)]


def long():
    return [["person", "item", "response"]] + [
        [id, name, letter] for _, (id, row) in PEOPLE for name, letter in zip(NAMES, row, strict=True)
    ]


def warehouse():
    return [["id", "item", "resp", "text"]] + [
        [id, NAMES[i], points(i, letter), letter] for _, (id, row) in PEOPLE for i, letter in enumerate(row)
    ]


def strings():
    return "".join(f"{id} {''.join(letter or ' ' for letter in row)}\n" for _, (id, row) in PEOPLE)


def iteman():
    people = "".join(f"{id}{''.join(letter or 'O' for letter in row)}\n" for _, (id, row) in PEOPLE)
    return f"  6 O N  5\n{KEY}\n444444\nYYYYYY\n{people}"


def canvas():
    header = ["name", "id", "sis_id", "section", "section_id", "section_sis_id", "submitted", "attempt"]
    header += flat([f"{900 + i}: {stem}", "1.0"] for i, stem in enumerate(STEMS))
    return [[*header, "n correct", "n incorrect", "score"]] + [
        [
            f"Student {n}",
            id,
            f"S{id}",
            "Physics 1",
            7,
            "",
            f"2024-03-01 10:{n:02}:00 UTC",
            1,
            *flat([text(i, letter), f"{points(i, letter)}.0"] for i, letter in enumerate(row)),
            total(row),
            6 - total(row),
            total(row),
        ]
        for n, (id, row) in PEOPLE
    ]


def canvas_new():
    header = [
        "Name",
        "ID",
        "SISID",
        "SectionIDs",
        "SectionNames",
        "SectionSISIDs",
        "Submitted",
        "ElapsedTime",
        "Attempt",
    ]
    header += flat(["ItemID", "ItemType", stem, "EarnedPoints", "Status"] for stem in [*STEMS, "Explain."])
    return [
        [*header, "NumberOfCorrect", "NumberOfIncorrect", "NoResponse", "PointsPossible", "OverallScore"]
    ] + [
        [
            f"Student {n}",
            id,
            "",
            7,
            "Physics 1",
            "",
            "2024-03-01 10:00:00 UTC",
            "00:10:00",
            1,
            *flat(
                [50 + i, "choice", text(i, letter), points(i, letter), "Graded"]
                for i, letter in enumerate(row)
            ),
            99,
            "essay",
            f"<p>Because\nof {n % 3}</p>",
            0,
            "Graded",
            total(row),
            6 - total(row),
            0,
            6,
            total(row),
        ]
        for n, (id, row) in PEOPLE
    ]


def _order(n, size, shuffled=True):
    return np.random.default_rng(n).permutation(size).tolist() if shuffled else list(range(size))


def moodle(shuffled=False):
    header = ["Last name", "First name", "Email address", "State", "Started on", "Completed", "Grade/6.00"]
    header += flat([f"Question {n}", f"Response {n}", f"Right answer {n}"] for n in range(1, 7))

    def slot(n, i, letter):
        options = "; ".join(TEXTS[i][place] for place in _order(n + i, 4))
        return [f"{STEMS[i]}: {options}", text(i, letter) or "-", text(i, KEY[i])]

    return [header] + [
        [
            f"{n}",
            "Student",
            f"s{n}@example.org",
            "Finished",
            "1 March 2024 10:00 AM",
            "1 March 2024 10:20 AM",
            total(row),
            *flat(slot(n, i, row[i]) for i in _order(n, 6, shuffled)),
        ]
        for n, (_, row) in PEOPLE
    ]


def moodle_shuffled():
    return moodle(shuffled=True)


def blackboard():
    parts = ["Question ID", "Question", "Answer", "Possible Points", "Auto Score", "Manual Score"]
    return [
        ["Username", "Last Name", "First Name", *flat([f"{p} {n}" for p in parts] for n in range(1, 7))]
    ] + [
        [
            f"student{n}",
            f"{n}",
            "Student",
            *flat(
                [
                    f"Question ID {place}",
                    STEMS[i],
                    text(i, row[i]) or "<Unanswered>",
                    2,
                    2 * points(i, row[i]),
                    "",
                ]
                for place, i in enumerate(_order(n, 6), 1)
            ),
        ]
        for n, (_, row) in PEOPLE
    ]


def google_forms(score="Score"):
    header = flat([stem, f"{stem} [{score}]", f"{stem} [Feedback]"] for stem in ["Your section", *STEMS])
    return [["Timestamp", "Username", "Total score", *header]] + [
        [
            f"2024/03/01 10:{n:02}:00 AM GMT+1",
            f"s{n}@example.org",
            f"{total(row)}.00 / 6",
            "AB"[n % 2],
            "-- / 0",
            "",
            *flat([text(i, letter), f"{points(i, letter)}.00 / 1", ""] for i, letter in enumerate(row)),
        ]
        for n, (_, row) in PEOPLE
    ]


def qualtrics():
    meta = [
        "StartDate",
        "Status",
        "IPAddress",
        "Finished",
        "ResponseId",
        "RecipientEmail",
        "LocationLatitude",
        "UserLanguage",
    ]
    ids = [*meta, *(f"QID{n}" for n in range(1, 7)), "QID6_4_TEXT", "QID6_DO"]
    return [
        [*meta, *NAMES, "Q6_4_TEXT", "Q6_DO_1"],
        [*meta, *STEMS, "Other - Text", "Display Order"],
        [json.dumps({"ImportId": id}) for id in ids],
    ] + [
        [
            "2024-03-01 10:00:00",
            "IP Address",
            f"192.0.2.{n}",
            "True",
            f"R_{id}",
            f"s{n}@example.org",
            47.25,
            "EN",
        ]
        + [text(i, letter) or "-99" for i, letter in enumerate(row)]
        + ["", n % 4 + 1]
        for n, (id, row) in PEOPLE
    ]


def zipgrade():
    header = "QuizName,QuizClass,FirstName,LastName,StudentID,CustomID,Earned Points,Possible Points"
    header += ",PercentCorrect,QuizCreated,DataExported,Key Version"
    return [
        header.split(",") + flat([f"Stu{n}", f"PriKey{n}", f"Points{n}", f"Mark{n}"] for n in range(1, 7))
    ] + [
        [
            "Quiz",
            "Physics 1",
            "Student",
            n,
            id,
            "",
            total(row),
            6,
            50,
            "2024-03-01",
            "2024-03-02",
            "A",
            *flat(
                [letter, KEY[i], points(i, letter), "XC"[points(i, letter)]] for i, letter in enumerate(row)
            ),
        ]
        for n, (id, row) in PEOPLE
    ]


def gradescope():
    parts = ["Score", "Student Response(s)", "Correct Response"]
    header = ["First Name", "Last Name", "Student ID", "Email", "Status", "Version"]
    return [
        header + flat([f"Question {n} {part}" for part in parts] for n in range(1, 7)),
        *(
            [
                "Student",
                n,
                id,
                f"s{n}@example.org",
                "Graded",
                "A",
                *flat([points(i, letter), letter, KEY[i]] for i, letter in enumerate(row)),
            ]
            for n, (id, row) in PEOPLE
        ),
        ["Student", 41, "00141", "s41@example.org", "Missing", "", *["--"] * 18],
    ]


def lasso():
    header = ["student_id", "course_id", *(f"{when}_{n}" for when in ("pre", "post") for n in range(1, 9))]
    return [header] + [
        [IDS[n], n % 2, *map(str.lower, ANSWERS[n]), "", "", *ANSWERS[n + 1], "", ""] for n in range(0, 40, 2)
    ]


def enem():
    header = ["NU_INSCRICAO", "NO_MUNICIPIO_PROVA", "CO_PROVA_MT", "TX_RESPOSTAS_MT", "TX_GABARITO_MT"]
    people = [
        [id, "São Paulo", 1075, "".join(letter or "." for letter in row), KEY] for _, (id, row) in PEOPLE
    ]
    return [header, *people, ["00141", "São Paulo", "", "", ""]]


def brightspace():
    header = (
        "Org Defined ID,Username,FirstName,LastName,Attempt #,Attempt Start,Attempt End,Section #,Q #,Q Type"
    )
    header += ",Q Title,Q Text,Bonus?,Difficulty,Answer,Answer Match,Score,Out Of"
    times = ["3/1/2024 10:00 AM", "3/1/2024 11:00 AM"]
    return [header.split(",")] + [
        [
            *(id, f"student{n}", "Student", n, 1, *times, "", i + 1, "MC", "", STEMS[i], "False", 1, option),
            *("Checked" if option == text(i, letter) else "UnChecked", points(i, letter), 1),
        ]
        for n, (id, row) in PEOPLE
        for i, letter in enumerate(row)
        for option in TEXTS[i]
    ]


def microsoft_forms():
    header = ["ID", "Start time", "Completion time", "Email", "Name", "Total points", "Quiz feedback"]
    header += flat([stem, f"Points - {stem}", f"Feedback - {stem}"] for stem in ["Your section", *STEMS])
    return [header] + [
        [
            *(n, "3/1/24 10:00:00", "3/1/24 10:20:00", f"s{n}@example.org", f"Student {n}", total(row), ""),
            *("AB"[n % 2], "", ""),
            *flat([text(i, letter), points(i, letter), ""] for i, letter in enumerate(row)),
        ]
        for n, (_, row) in PEOPLE
    ]


def kahoot():
    header = ["Question Number", "Question", *(f"Answer {n}" for n in range(1, 7)), "Correct Answers"]
    return [[*header, "Player", "Answer", "Correct / Incorrect", "Score (points)"]] + [
        [
            *(f"{i + 1} Quiz", f"<b>{stem}</b>", *TEXTS[i], "", "", text(i, KEY[i]), f"Student {n}"),
            text(i, row[i]).replace("'", "&#39;"),
            ["Incorrect", "Correct"][points(i, row[i])],
            points(i, row[i]) * (1000 - n),
        ]
        for i, stem in enumerate(STEMS)
        for n, (_, row) in PEOPLE
    ]


def open_edx():
    return [["username", "title", "Answer", "Answer ID", "Correct Answer", "Question", "block_key"]] + [
        [f"student{n}", "Choice", text(i, row[i]), f"p{i}_2_1", text(i, KEY[i]), stem, f"block@p{i}"]
        for i, stem in enumerate(STEMS)
        for n, (_, row) in PEOPLE
    ]


def amc(boxes=False):
    def ticked(letter):
        return ";".join(str(int(letter == box)) for box in LETTERS) if boxes else letter

    return [["Exam", "A:id", "Name", "Mark", *flat([name, f"TICKED:{name}"] for name in NAMES)]] + [
        [
            n,
            id,
            f"Student {n}",
            2 * total(row),
            *flat([f"{points(i, c)},0", ticked(c)] for i, c in enumerate(row)),
        ]
        for n, (id, row) in PEOPLE
    ]


def amc_boxes():
    return amc(boxes=True)


def _scanned(people, parts):
    return [[*people, *flat([part.format(n) for part in parts] for n in range(1, 7))]] + [
        ["Student", n, id, "A", *flat([letter, KEY[i], points(i, letter), 1] for i, letter in enumerate(row))]
        for n, (id, row) in PEOPLE
    ]


def zipgrade_phone():
    return _scanned(
        ["FirstName", "LastName", "ZipGradeID", "KeyVersion"], ["Stu{}", "Key{}", "EarnedPt{}", "PossPt{}"]
    )


def zipgrade_hashes():
    parts = ["#{} Student Response", "#{} Primary Answer", "#{} Points Earned", "#{} Points Possible"]
    return _scanned(["Student First Name", "Student Last Name", "Student ID", "Key Version"], parts)


def unknown_export():
    return _scanned(
        ["First name", "Last name", "Student ID", "Room"], ["Given {}", "Wanted {}", "Got {}", "Of {}"]
    )


def moodle_offline():
    header = ["First name", "Last name", "ID number", "Group", *(f" Question {n}" for n in range(1, 7))]
    return [
        header,
        ["", " ", "Correct", 1, *KEY],
        *(["Student", n, id, "A", *row] for n, (id, row) in PEOPLE),
    ]


def moodle_in_polish():
    header = ["Nazwisko", "Imię", "Adres", "Stan", "Rozpoczęto", "Ukończono", "Ocena/6,00"]
    header += flat([f"Pytanie {n}", f"Odpowiedź {n}", f"Poprawna odpowiedź {n}"] for n in range(1, 7))
    return [[name.translate(str.maketrans("ęńź", "enz")) for name in header], *moodle()[1:]]


def qualtrics_legacy():
    meta = "ResponseID ResponseSet Name ExternalDataReference EmailAddress IPAddress Status"
    meta += " StartDate EndDate Finished"
    return [[*(f"V{n}" for n in range(1, 11)), *NAMES], [*meta.split(), *STEMS]] + [
        [
            *(f"R_{id}", "Default Response Set", f"Student {n}", "", f"s{n}@example.org", f"192.0.2.{n}", 0),
            *("2016-03-01 10:00:00", "2016-03-01 10:20:00", 1, *(text(i, c) for i, c in enumerate(row))),
        ]
        for n, (id, row) in PEOPLE
    ]
