import numpy as np
import pandas as pd
import pytest
from curves.simulated import truth

import foilscope as fs
from foilscope.responses import Missing
from foilscope.topics import fit_topics, read_topics

HALVES = {"first": list(range(12)), "second": list(range(12, 24))}


def two_traits(shape="lines"):
    """The halves of the test were answered by different people, so they measure unrelated traits."""
    true = truth(shape, 1, n_items=24)
    (responses, theta), (other, _) = true.draw(600, 1), true.draw(600, 2)
    responses.codes[:, 12:] = other.codes[:, 12:]
    return responses, theta


@pytest.mark.parametrize("shape", ["lines", "ratings"])
def test_a_subscore_adds_to_the_total_only_if_it_is_another_trait(shape):
    responses, theta = two_traits(shape)
    apart = fit_topics(responses, HALVES)
    assert apart.summary["adds_value"].tolist() == ["yes", "yes"]
    assert np.corrcoef(apart.curves["first"].scores["theta"], theta)[0, 1] > 0.85
    together = fit_topics(truth(shape, 1, n_items=24).draw(600, 1)[0], HALVES)
    assert together.summary["adds_value"].tolist() == ["no", "no"]


def test_the_figures_follow_the_textbook():
    responses, _ = two_traits()
    row = fit_topics(responses, HALVES).summary.loc["first"]
    right = (responses.codes == 0).astype(float)
    part, total = right[:, :12].sum(axis=1), right.sum(axis=1)
    alpha = 12 / 11 * (1 - right[:, :12].var(axis=0).sum() / part.var())
    with_true_score = np.cov(part, total, ddof=0)[0, 1] - (1 - alpha) * part.var()
    assert row[["mean", "sd", "alpha"]].tolist() == pytest.approx([part.mean(), part.std(ddof=1), alpha])
    assert row["prmse_total"] == pytest.approx(with_true_score**2 / (alpha * part.var() * total.var()))
    assert row["reliability"] == pytest.approx(alpha, abs=0.05)


def test_a_topic_of_one_item_has_no_verdict():
    row = fit_topics(two_traits()[0], {"lone": [3]}).summary.loc["lone"]
    assert np.isnan(row["alpha"])
    assert row["adds_value"] == "unclear"


def test_in_a_small_class_the_reliabilities_stay_between_zero_and_one():
    responses = truth("lines", 1, n_items=24).draw(30, 1)[0]
    pairs = {str(first): [first, first + 1] for first in range(0, 24, 2)}
    summary = fit_topics(responses, pairs, method="nominal").summary
    assert summary["alpha"].min() == 0
    assert summary["prmse_total"].max() == 1


def test_a_topic_that_nobody_answered_is_left_out():
    responses = two_traits()[0]
    responses.codes[:, 12:] = Missing.NOT_SHOWN
    topics = fit_topics(responses, HALVES, method="nominal")
    assert list(topics.summary.index) == ["first"]
    assert [note.kind for note in topics.notes] == ["empty_topic"]


def test_a_topic_whose_items_have_changed_gets_a_scale_of_its_own():
    responses = two_traits()[0]
    saved = fit_topics(responses, HALVES).curves["first"].model
    topics = fit_topics(responses, HALVES, dict.fromkeys(HALVES, saved))
    assert [len(curves.anchors) for curves in topics.curves.values()] == [12, 0]
    assert [note.kind for note in topics.notes] == ["topics_not_anchored"]
    assert topics.notes[0].message.endswith(": second.")


def test_a_topic_passes_on_only_the_notes_that_concern_its_own_fit():
    responses = two_traits("ratings")[0]
    responses.codes[:, 0] = len(responses.items[0].options) - 1 - responses.codes[:, 0]
    responses.codes[0] = Missing.BLANK
    topics = fit_topics(responses, {"first": HALVES["first"]}, method="nominal")
    assert len(topics.curves["first"].notes) > 1
    assert [note.kind for note in topics.notes] == ["undeclared_reversed"]
    assert topics.notes[0].message.startswith("Topic first: ")


@pytest.mark.parametrize(
    "text",
    [
        "item,topic\nQ1,Force\nQ2,Force\nQ3,Energy\n",
        "\ufeffTopics of the quiz;\n;\nTopic;Item\nForce;q1\nforce;Q2\n\nEnergy; Q3\n;Q4\n",
        "Q1\tForce\nQ2\tForce\nQ3\tEnergy\n",
    ],
)
def test_a_topics_file_as_people_type_it(text, tmp_path):
    (path := tmp_path / "topics.csv").write_text(text, encoding="utf-8")
    assert read_topics(path, two_traits()[0]) == {"Force": [0, 1], "Energy": [2]}


def test_topics_as_python_objects_and_their_faults():
    responses, pairs = two_traits()[0], {"Q1": "a", "Q2": "a"}
    frame = pd.DataFrame({"item": list(pairs), "topic": "a"})
    for source in (pairs, {"a": ["Q2", "Q1"]}, frame):
        assert read_topics(source, responses) == {"a": [0, 1]}
    with pytest.raises(fs.InputError, match="no item Q99"):
        read_topics({"Q99": "a"}, responses)
    with pytest.raises(fs.InputError, match="item and topic"):
        read_topics(frame.rename(columns={"topic": "x"}).assign(y=1), responses)


def test_subscores_reach_the_tables_and_the_saved_model(tmp_path):
    responses = two_traits("ratings")[0].take(slice(200))
    topics = {name: [responses.item_names[place] for place in own] for name, own in HALVES.items()}
    analysis = fs.analyze(responses, topics=topics)
    assert analysis.scores["topic_first_sum"].tolist() == pytest.approx(
        (responses.codes[:, :12] + 1).sum(axis=1)
    )
    assert analysis.tables()["topics"]["topic"].tolist() == ["first", "second"]
    analysis.model.save(tmp_path / "model.zip")
    scores = fs.load(tmp_path / "model.zip").score(responses)
    pd.testing.assert_frame_equal(scores, analysis.scores)
