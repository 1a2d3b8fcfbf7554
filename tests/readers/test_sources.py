"""File formats, the ways in which people save them, and the limits."""

import io
import sys
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyreadstat
import pytest
import xlwt
from readers import quiz
from readers.quiz import ANSWERS, IDS, KEY, KEYS, NAMES, as_csv, letters, notes, read

import foilscope as fs
from foilscope.readers import limits
from foilscope.readers.sources.sheet import Sheet
from foilscope.responses import Missing

ROWS = quiz.wide()
TEXT = as_csv(ROWS, lineterminator="\n")
WIDTH = len(ROWS[0])
SAVED = {
    "tabs": as_csv(ROWS, delimiter="\t"),
    "bars": as_csv(ROWS, delimiter="|"),
    "semicolons with commas in names": as_csv(ROWS, delimiter=";").replace("Student ", "Student, "),
    "quoted": as_csv(ROWS, quoting=1),
    "quoted and spaced": as_csv(ROWS, quoting=1).replace('","', '", "'),
    "spaced": TEXT.replace(",", " , "),
    "old Mac": TEXT.replace("\n", "\r"),
    "sep line": "sep=;\n" + as_csv(ROWS, delimiter=";"),
    "title": "Physics 1, quiz 3\nExported,2024-03-01\n\n" + TEXT,
    "padded title": as_csv([["Quiz 3", *[""] * (WIDTH - 1)], [""] * WIDTH, *ROWS]),
    "groups above": as_csv([["Person"] * 4 + ["Part one"] * 7, *ROWS]),
    "texts below": as_csv([ROWS[0], ["", "", "", "", *quiz.STEMS, ""], *ROWS[1:]]),
    "empty rows": as_csv([*ROWS[:5], [], [""] * WIDTH, ["  "], *ROWS[5:], [""] * WIDTH]),
    "header again": as_csv([*ROWS[:20], ROWS[0], *ROWS[20:]]),
    "totals": as_csv([*ROWS, ["Mean", "", "", "", *["0.5"] * 7]]),
    "footer": TEXT + "\nExported by the scanning office\n",
    "trailing separator": TEXT.replace("\n", ",\n"),
    "lower case": TEXT.lower(),
    "mixed case": as_csv(
        [[str(c).lower() for c in row] if n % 3 == 1 else row for n, row in enumerate(ROWS)]
    ),
    "fenced": f"```csv\n{TEXT}```\n",
    "Markdown": "".join(
        f"| {' | '.join(map(str, row))} |\n" for row in [ROWS[0], [":--"] * WIDTH, *ROWS[1:]]
    ),
    "R's NA": TEXT.replace(",,", ",NA,"),
}


@pytest.mark.parametrize("name", SAVED)
def test_ways_of_saving(name):
    r = read(SAVED[name], KEYS)
    answers, key = letters(r)
    assert (np.char.upper(answers).tolist(), key.upper()) == (ANSWERS, KEY)
    assert list(r.persons) == IDS


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("label", ["café", "5 µm ± 2°", "“½” – €", "Größe"])
def test_encodings(encoding, label):
    data = f"Q1,Q2\n{label},no\nyes,no\nyes,yes\n".encode(encoding)
    r = fs.read(io.BytesIO(data))
    assert (r.item_names, r.to_frame().iloc[0, 0]) == (["Q1", "Q2"], label)


@pytest.mark.parametrize("label", ["x−y", "да", "Ω"])
def test_utf_8_is_not_taken_for_windows_text(label):
    assert label in fs.read(io.BytesIO(f"Q1,Q2\n{label},no\nyes,no\nyes,yes\n".encode())).items[0].options


@pytest.mark.parametrize("odd", ["é", "?", "\x00A", "AB", ""])
def test_cells_keep_their_text_across_blocks(odd):
    rows = np.random.default_rng(0).choice(np.array(["A", "B", "?", "", "long"], object), (9000, 4)).tolist()
    rows[5000][1], rows[6000], rows[-1] = odd, [], ["A"]
    cells = np.column_stack([column.cells() for column in Sheet.from_rows(rows).table.columns])
    assert cells.tolist() == [row + [""] * (4 - len(row)) for row in rows]


def test_another_encoding_can_be_named():
    data = "Q1,Q2\nда,нет\nнет,да\nда,да\n".encode("cp1251")
    assert fs.read(io.BytesIO(data), encoding="cp1251").items[0].options == ("да", "нет")


def test_no_header_loses_no_person():
    assert letters(read(ANSWERS, KEY)) == (ANSWERS, KEY)
    r = read([[id, *row] for id, row in zip(IDS, ANSWERS, strict=True)], KEYS)
    assert (letters(r), r.item_names, list(r.persons)) == ((ANSWERS, KEY), NAMES, IDS)


def test_numbers_as_item_names_are_a_header():
    rows = [[1, 2, 3, 4], *np.random.default_rng(0).integers(1, 5, (30, 4)).tolist()]
    assert read(rows).n_persons == 30


@pytest.mark.parametrize("separator", [",", " "])
def test_row_names_of_r(separator):
    rows = [NAMES, *([id, *(cell or "NA" for cell in row)] for id, row in zip(IDS, ANSWERS, strict=True))]
    r = read(as_csv(rows, delimiter=separator, quoting=1), KEYS)
    assert (letters(r), list(r.persons)) == ((ANSWERS, KEY), IDS)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TEXT.replace("Student 4,", "Student, 4,"), "Row 5 has more cells"),
        (TEXT.replace("Student 4,", ""), "Row 5 has 10 cells"),
        (TEXT.replace("Student 4,", '"Student 4,'), "quotation mark"),
        (TEXT.replace("Q2", "Q1"), "same name: Q1"),
        (TEXT.splitlines()[0], "no rows"),
        ("", "no rows"),
        ("<html><table></table></html>", "web page"),
    ],
)
def test_broken_tables_are_refused(text, message):
    with pytest.raises(fs.InputError, match=message):
        read(text)


def test_an_error_names_the_file(tmp_path):
    with pytest.raises(fs.InputError, match=r"absent\.csv: The file cannot be opened"):
        fs.read(tmp_path / "absent.csv")


def frame():
    return pd.DataFrame(ROWS[1:], columns=ROWS[0]).replace("", None)


def write_xls(path):
    book = xlwt.Workbook()
    sheet = book.add_sheet("Sheet1")
    for i, row in enumerate(ROWS):
        for j, cell in enumerate(row):
            sheet.write(i, j, cell)
    book.save(str(path))


WRITERS = {
    "xlsx": lambda path: frame().to_excel(path, index=False, startrow=2, startcol=1),
    "ods": lambda path: frame().to_excel(path, index=False),
    "xls": write_xls,
    "parquet": lambda path: frame().to_parquet(path),
    "sav": lambda path: pyreadstat.write_sav(frame().fillna(""), str(path)),
    "dta": lambda path: frame().fillna("").to_stata(path, write_index=False),
}


@pytest.mark.parametrize("suffix", WRITERS)
def test_formats(suffix, tmp_path):
    WRITERS[suffix](path := tmp_path / f"quiz.{suffix}")
    r = fs.read(path, KEYS)
    assert (letters(r), list(r.persons)) == ((ANSWERS, KEY), IDS)


@pytest.mark.parametrize("suffix", WRITERS)
def test_truncated_formats(suffix, tmp_path):
    WRITERS[suffix](path := tmp_path / f"quiz.{suffix}")
    path.write_bytes(path.read_bytes()[:700])
    with pytest.raises(fs.InputError):
        fs.read(path)


def test_a_missing_extra_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    with pytest.raises(fs.InputError, match=r"pip install \"\.\[stats\]"):
        fs.read(io.BytesIO(b"$FL2"))


@pytest.mark.parametrize(
    "source",
    [
        frame,
        lambda: frame().set_index("id"),
        lambda: pl.from_pandas(frame()),
        lambda: pl.from_pandas(frame()).lazy(),
    ],
)
def test_frames(source):
    r = fs.read(source(), KEYS)
    assert (letters(r), list(r.persons)) == ((ANSWERS, KEY), IDS)


def test_arrays_and_floats():
    assert letters(fs.read(np.array(ANSWERS), list(KEY))) == (ANSWERS, KEY)
    r = fs.read(np.array([[0, 1.0], [np.nan, 3], [2, 3]]), [2, 3.0])
    assert (r.key, r.codes[1, 0]) == ({"1": ("2",), "2": ("3",)}, Missing.BLANK)


def test_sheets(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "quiz.xlsx") as book:
        pd.DataFrame({"Notes": ["Given in March"]}).to_excel(book, sheet_name="About", index=False)
        frame().to_excel(book, sheet_name="Monday", index=False)
        frame().head(30).to_excel(book, sheet_name="Tuesday", index=False)
        pd.Series(KEYS, name="key").rename_axis("item").to_excel(book, sheet_name="Key")
    assert letters(r := fs.read(path)) == (ANSWERS, KEY)
    assert "Tuesday" in notes(r, "sheet")
    assert fs.read(path, sheet="tuesday").n_persons == fs.read(path, sheet=3).n_persons == 30
    with pytest.raises(fs.InputError, match="no sheet Friday"):
        fs.read(path, sheet="Friday")


@pytest.mark.parametrize(("key", "options"), [("up", ("up", "down", "level")), (1, ("1", "2", "3"))])
def test_value_labels_and_declared_missing_codes(key, options, tmp_path):
    labels = {1: "up", 2: "down", 3: "level", 7: "Not reached", 8: "Invalid", 9: "Refused"}
    pyreadstat.write_sav(
        pd.DataFrame({"Q1": [1, 2, 7, 8, 9, 1], "Q2": [1, 2, 2, 1, 1, 1], "sex": [1, 2] * 3}, dtype=float),
        str(path := tmp_path / "quiz.sav"),
        column_labels=["Which way?", "And now?", None],
        variable_value_labels={"Q1": labels, "Q2": labels, "sex": {1: "f", 2: "m"}},
        missing_ranges={name: [{"lo": 7, "hi": 9}] for name in ("Q1", "Q2")},
    )
    r = fs.read(path, {"Q1": key, "Q2": key})
    assert (r.items[0].options, r.items[0].key, r.items[0].stem) == (options, options[:1], "Which way?")
    assert r.codes[:, 0].tolist() == [0, 1, Missing.NOT_REACHED, Missing.INVALID, Missing.BLANK, 0]
    assert r.people["sex"].tolist() == ["f", "m"] * 3
    assert fs.read(path, expect=r.items).conform(r.items).codes.tolist() == r.codes.tolist()
    assert fs.read(path, scale=True).items[1].weights == (1, 2, 3)


def test_stata_missing_letters(tmp_path):
    cells = pd.DataFrame({"Q1": [1, 2, "a", "b"], "Q2": [1, 2, 2, 1]}, dtype=object)
    labels = {"Q1": {1: "up", 2: "down", "a": "not shown"}}
    path = tmp_path / "quiz.dta"
    pyreadstat.write_dta(
        cells, str(path), variable_value_labels=labels, missing_user_values={"Q1": ["a", "b"]}
    )
    assert fs.read(path).codes[:, 0].tolist() == [0, 1, Missing.NOT_SHOWN, Missing.BLANK]


def test_too_many_items_or_options_are_refused():
    answers = np.random.default_rng(0).integers(1, 5, (4, limits.MAX_ITEMS + 1))
    with pytest.raises(fs.InputError, match="5,001 items; the limit is 5,000"):
        fs.read(answers)
    many = pd.DataFrame({"Q1": np.arange(1010) % 101, "Q2": np.arange(1010) % 100})
    assert fs.read(many, {"Q2": 1}, drop="Q1").n_options.tolist() == [100]
    with pytest.raises(fs.InputError, match="limit is 100 options"):
        fs.read(many)


def test_too_many_people_are_refused_before_parsing():
    with pytest.raises(fs.InputError, match="limit is 10,000,000"):
        fs.read(io.BytesIO(b"Q1,Q2\n" + b"A,B\n" * (limits.MAX_PEOPLE + 100)))


def test_a_far_off_cell_is_refused():
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1048576"] = "Q1", "stray"
    book.save(file := io.BytesIO())
    with pytest.raises(fs.InputError, match="between the corners"):
        fs.read(io.BytesIO(file.getvalue()))


def zipped(name, content):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(name, content)
    return io.BytesIO(file.getvalue())


def test_workbooks_that_unpack_to_a_huge_size_are_refused(monkeypatch):
    cell = '<table:table-cell office:value-type="float" table:number-columns-repeated="9000"/>'
    row = f'<table:table-row table:number-rows-repeated="900000">{cell}</table:table-row>'
    with pytest.raises(fs.InputError, match="between the corners"):
        fs.read(zipped("content.xml", f"<table:table>{row}</table:table>"))
    monkeypatch.setattr("foilscope.readers.sources.workbook.MAX_UNPACKED_BYTES", 10_000)
    with pytest.raises(fs.InputError, match="unpacked workbook"):
        fs.read(zipped("xl/sharedStrings.xml", " " * 20_000))


def test_a_zipped_export_is_read_as_downloaded(monkeypatch):
    assert letters(fs.read(zipped("Quiz.csv", as_csv(quiz.google_forms())))) == (ANSWERS, KEY)
    monkeypatch.setattr("foilscope.readers.sources.MAX_UNPACKED_BYTES", 100)
    with pytest.raises(fs.InputError, match="bytes in the archive"):
        fs.read(zipped("Quiz.csv", TEXT))


def test_decimal_commas_are_not_taken_for_separators():
    rows = [
        ["id", *NAMES, "score", "percent", "minutes"],
        *([id, *row, "1,0", "20,5", "3,5"] for _, (id, row) in quiz.PEOPLE),
    ]
    assert letters(read(as_csv(rows, delimiter=";"), KEY)) == (ANSWERS, KEY)


@pytest.mark.parametrize(("written", "named"), [(":", ":"), ("\t", "tab")])
def test_a_separator_can_be_named(written, named):
    assert letters(read(as_csv(ROWS, delimiter=written), KEY, separator=named)) == (ANSWERS, KEY)


def test_encodings_that_are_named_or_needed():
    assert fs.read(io.BytesIO(TEXT.encode("utf-8-sig")), encoding="utf-8-sig").n_items == 6
    assert "--encoding" in notes(
        fs.read(io.BytesIO("Q1,Q2\nолово,цинк\nцинк,олово\nцинк,ртуть\n".encode("cp1251")))
    )
    with pytest.raises(fs.InputError, match="--encoding"):
        fs.read(io.BytesIO(TEXT.encode()), encoding="none-such")


def test_hidden_sheets_are_passed_over_and_percentages_match():
    book = openpyxl.Workbook()
    for sheet, rows in (
        (book.active, ROWS),
        (book.create_sheet("New"), [["Q1", "Q2"], [0.25, "A"], [0.5, "B"]]),
    ):
        for row in rows:
            sheet.append(row)
    book.active.sheet_state, book.active = "hidden", 1
    book.save(file := io.BytesIO())
    assert fs.read(io.BytesIO(file.getvalue()), {"Q1": "25%"}).sum_scores.tolist() == [1, 0]


def test_polars_categories():
    words = ["low", "mid", "high"]
    ordered, plain = (pl.Series(words[::-1], dtype=kind) for kind in (pl.Enum(words), pl.Categorical))
    assert fs.read(pl.DataFrame({"Q1": ordered, "Q2": plain})).items[0].options == tuple(words)
