"""Whatever happens to a file, reading it gives a result or a clear error."""

import io

from hypothesis import given, settings
from hypothesis import strategies as st
from readers import quiz
from readers.test_keys import FORM_MAP, KEY_FILES, two_scanned_forms
from readers.test_layouts import CASES

import foilscope as fs

SCRAPS = [
    b"",
    b",",
    b";",
    b"\n",
    b'"',
    b" ",
    b"\t",
    b"\x00",
    b"\xff",
    b"-",
    b"0",
    b"99",
    b"A",
    b"KEY",
    b"1e99",
    "²".encode(),
]
edits = st.lists(
    st.tuples(st.floats(0, 1), st.sampled_from([0, 1, 5, 60, 10**6]), st.sampled_from(SCRAPS)), max_size=4
)
cell_edits = st.lists(
    st.tuples(st.integers(0, 8), st.integers(0, 60), st.sampled_from(SCRAPS), st.booleans()), max_size=3
)
seeded = settings(max_examples=150, derandomize=True, deadline=None, database=None)


def damaged(rows, byte_edits, cell_edits=()):
    if not isinstance(rows, str):
        rows = [list(row) for row in rows[:12]]
        for row, place, scrap, whole_column in cell_edits:
            for cells in filter(None, rows[1:] if whole_column else [rows[row % len(rows)]]):
                cells[place % len(cells)] = scrap.decode("latin-1")
    data = quiz.file(rows).getvalue().encode()
    for where, length, scrap in byte_edits:
        start = int(where * len(data))
        data = data[:start] + scrap + data[start + length :]
    return io.BytesIO(data)


def check(source, **options):
    try:
        r = fs.read(source, **options)
    except fs.InputError as error:
        message = str(error)
    else:
        assert r.to_frame().shape == (r.n_persons, r.n_items)
        assert (r.codes < r.n_options).all()
        message = repr(r)
    assert len(message) > 15


@seeded
@given(st.sampled_from(CASES), edits, cell_edits, st.booleans())
def test_damaged_answers(case, byte_edits, cell_edits, keyed):
    write, _, key = case
    check(damaged(write(), byte_edits, cell_edits), key=key if keyed else None)


@seeded
@given(st.sampled_from(sorted(KEY_FILES)), edits, cell_edits)
def test_damaged_keys(shape, byte_edits, cell_edits):
    check(quiz.file(quiz.wide()[:8]), key=damaged(KEY_FILES[shape], byte_edits, cell_edits))


@settings(seeded, max_examples=50)
@given(edits)
def test_damaged_form_maps(byte_edits):
    check(quiz.file(two_scanned_forms()[:8]), forms=damaged(quiz.as_csv(FORM_MAP), byte_edits))


@seeded
@given(st.text("AB12 ,\n.KEY", max_size=60), st.booleans())
def test_scribbles(text, scale):
    check(io.StringIO(text), scale=scale)
