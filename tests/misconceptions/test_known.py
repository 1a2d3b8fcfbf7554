import pandas as pd
import pytest

import foilscope as fs
from foilscope.misconceptions.discovery import discover
from foilscope.misconceptions.known import read_known
from foilscope.misconceptions.names import choose_names
from foilscope.misconceptions.refit import measure
from foilscope.misconceptions.sample import sheets_to_search
from foilscope.progress import silent
from foilscope.simulate import match_planted, planted


def test_a_known_set_is_kept_as_given_and_the_search_goes_on(truth, option_sets):
    *listed, left_out = sorted(truth.sets[0])
    found = fs.find_misconceptions(truth.responses, known={"M2": listed})
    sets, row = option_sets(found), found.summary.iloc[0]
    assert list(sets) == ["M2", "M1", "M3", "M4"]
    assert sets.pop("M2") == set(listed)
    assert (row["kind"], row["supported"], row["resembles"]) == ("known", True, "")
    assert row["suggested"] == "{}: {}".format(*left_out)
    assert match_planted(truth.sets[1:], list(sets.values())) == (3, 0)


def test_a_wrong_list_is_unsupported_and_hides_nothing(truth, option_sets):
    found = fs.find_misconceptions(truth.responses, known={"mixed": [min(own) for own in truth.sets]})
    assert found.summary["supported"].tolist() == [False, True, True, True, True]
    assert [note.kind for note in found.notes] == ["known_unsupported"]
    assert found.scores["mixed"].notna().all()


def test_a_set_named_beforehand_pays_nothing_for_a_search(truth):
    searched = sheets_to_search(truth.responses)
    discovery = discover(searched, None, None, silent)
    sets, estimates, _ = measure(discovery, [discovery.findings[0].members], searched.categories)
    named, *sought = estimates.log_bayes_factors - [listed.evidence for listed in sets]
    # There are about e to the 16 sets of four distractors among 120, and e to the 22 of six.
    assert named == 0
    assert len(sought) == 3
    assert all(10 < price < 26 for price in sought)


def test_a_list_that_is_really_a_topic_says_so():
    responses = planted(2000, seed=1, n_misconceptions=0, n_topics=1).responses
    items = map(responses.item, fs.find_misconceptions(responses).lookalikes["items"][0].split(", "))
    listed = [(item.name, option) for item in items for option in item.options if option not in item.key]
    assert fs.find_misconceptions(responses, known={"ours": listed}).summary["resembles"][0] == "topic"


def test_an_option_that_nobody_chose_gets_no_slope(truth):
    item, option = min(truth.sets[0])
    frame = truth.responses.to_frame()
    rest = truth.responses.take((frame[item] != option).to_numpy())
    options = fs.find_misconceptions(rest, known={"ours": truth.sets[0]}).options
    assert options["item"][options["slope"].isna()].tolist() == [item]


def test_file_frame_and_dict_agree(truth, tmp_path):
    pairs = sorted(truth.sets[0])
    frame = pd.DataFrame([(o.lower(), "Idée", i) for i, o in pairs], columns=["Option", "Name", "Item"])
    frame.to_csv(tmp_path / "known.csv", index=False, sep=";")
    expected = read_known({"Idée": pairs}, truth.responses)
    for source in (frame, tmp_path / "known.csv", {"Idée": dict(pairs)}):
        assert read_known(source, truth.responses) == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a,b,c\nx,Q1,A", "must name the columns"),
        ("name,item,option\nx,Q99,A", "no item Q99"),
        ("name,item,option\nx,Q1,Z", "no option Z"),
        ("name,item,option\nx,Q1,{key}", "is the key"),
        ("name,item,option\nx,Q1,{wrong}", "two items or more"),
        ("name,item,option\n,Q1,{wrong}", "has no name"),
    ],
)
def test_a_faulty_file_is_named_with_the_cause(truth, tmp_path, text, cause):
    key = truth.responses.key["Q1"][0]
    (tmp_path / "known.csv").write_text(text.format(key=key, wrong="B" if key == "A" else "A"))
    with pytest.raises(fs.InputError, match=f"known.csv: .*{cause}"):
        read_known(tmp_path / "known.csv", truth.responses)


def test_users_supply_names(truth):
    found = fs.find_misconceptions(truth.responses, names={"M2": "Impetus"})
    assert (
        list(found.scores) == list(found.options["misconception"].unique()) == ["M1", "Impetus", "M3", "M4"]
    )
    sets = [sorted(own) for own in truth.sets]
    with pytest.raises(fs.InputError, match="no misconception M9"):
        choose_names([], sets, {"M9": "Impetus"})
    with pytest.raises(fs.InputError, match="name of its own"):
        choose_names([], sets, {"M2": "M1"})


def test_a_name_follows_its_options_and_is_given_to_no_other_set(truth):
    sets, gone = [sorted(own) for own in truth.sets], [("Q98", "A"), ("Q99", "B")]
    assert choose_names([], sets, {"M1": sets[2], "M2": gone}) == ["M3", "M4", "M1", "M5"]
