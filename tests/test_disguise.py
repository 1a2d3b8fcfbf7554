from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import foilscope as fs
from foilscope.disguise import Disguise
from foilscope.misconceptions import Reason
from foilscope.notes import Note
from foilscope.responses import Marks

ITEM = fs.Item("Q1", ("A", "B", "C"), key=("B",))


def answers(codes, item=ITEM, **fields):
    return replace(fs.Responses.from_codes(np.array(codes)[:, None], [item]), **fields)


def test_the_key_comes_first_and_then_the_foils_from_the_most_chosen_down():
    hidden = Disguise.of(answers([0, 1, 2, 2])).hidden
    assert hidden.items == (fs.Item("Q1", ("key", "foil 1", "foil 2"), key=("key",)),)
    assert hidden.to_frame()["Q1"].tolist() == ["foil 2", "key", "foil 1", "foil 1"]


def test_foils_that_are_equally_common_do_not_keep_their_order():
    one, swapped = (Disguise.of(answers(codes)).hidden for codes in ([0, 1, 2], [2, 1, 0]))
    assert one.codes.tolist() == swapped.codes.tolist()


def test_a_rating_scale_runs_from_its_lowest_rating_up():
    item = fs.Item("Q1", ("never", "often", "always"), weights=(3, 2, 1))
    assert Disguise.of(answers([0, 1, 2], item, scale=True)).hidden.items[0].weights == (1, 2, 3)


def test_an_essays_name_and_the_readers_notes_are_withheld():
    marks = Marks(("Why is the sky blue?", "Explain"), np.ones(2), np.ones((1, 2)))
    item = replace(ITEM, name=marks.questions[0])
    notes = (Note("key_doubt", "It is B."), Note("key_row", "It is C."))
    hidden = Disguise.of(answers([0], item, marks=marks, notes=notes)).hidden
    assert hidden.marks.questions == ("Item 1", "Other question 2")
    assert [note.message for note in hidden.notes] == [
        'Reading the file gave a warning of the kind "key doubt", whose text is withheld.',
        "The reader's notes are withheld. Their kinds were: key row.",
    ]
    assert hidden.notes[0].is_warning


@pytest.mark.usefixtures("short_search")
def test_findings_keep_neither_the_order_of_tied_errors_nor_the_items_of_a_liked_letter():
    disguise = Disguise.of(fs.simulate.planted(60, n_items=12, n_misconceptions=0).responses)
    found = fs.find_misconceptions(disguise.lettered)
    tied = found.common_errors.assign(share=0.2)
    likings = pd.DataFrame({"kind": [Reason.LETTER.value], "items": "Q1, Q2", "options": "C"})
    one, backwards = (
        disguise.hide(replace(found, common_errors=errors, lookalikes=likings))
        for errors in (tied, tied[::-1])
    )
    assert len(tied) > 1
    pd.testing.assert_frame_equal(one.common_errors, backwards.common_errors)
    assert one.lookalikes[["items", "options"]].to_numpy().tolist() == [["", ""]]
