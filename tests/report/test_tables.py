import numpy as np
import pandas as pd

from foilscope.report.tables import write_csv


def test_tables_are_written_as_pandas_writes_them(tmp_path, monkeypatch):
    monkeypatch.setattr("foilscope.report.tables._BLOCK_CELLS", 12)
    table = pd.DataFrame(
        {
            "text": ["nan", 'a "b", c', None, "two\nlines", "m/s²"],
            "float": [1 / 3, np.nan, -np.inf, 1e-30, 25.0],
            "count": [0, -1, 2**40, 3, 3],
            "optional": pd.array([1, None, 3, 4, 5], dtype="Int64"),
            "truth": [True, False, True, True, False],
        }
    )
    for rows in (table, table.head(0)):
        write_csv(rows, tmp_path / "t.csv")
        expected = rows.to_csv(index=False, float_format="%.10g", lineterminator="\r\n")
        assert (tmp_path / "t.csv").read_bytes() == expected.encode()


def test_formulas_stay_text_and_numbers_stay_numbers(tmp_path):
    risky, safe = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\t1"], ["-2", "+1.5", "-", "a=b", "007", "<b>"]
    table = pd.DataFrame({"=head": risky, "safe": pd.Categorical(safe), "number": -1.5})
    write_csv(table, tmp_path / "t.csv")
    back = pd.read_csv(tmp_path / "t.csv", dtype=str)
    assert back.to_dict("list") == {"'=head": [f"'{x}" for x in risky], "safe": safe, "number": ["-1.5"] * 6}


def test_numbers_of_every_size_have_the_digits_that_printf_gives(tmp_path):
    rng = np.random.default_rng(0)
    edges = [0, 1, 10, 100.5, 1e-4, 9.9999e-5, 0.99999999999, 999999.7, 9999999999.7, 1e10, 1.7e308, 1e-300]
    spread = rng.normal(size=(2, 2000)) * 10.0 ** rng.integers([[-7], [-290]], [[12], [290]], (2, 2000))
    values = np.concatenate([edges, *spread])
    write_csv(pd.DataFrame({"person": "a", "index": values, "points": values}), tmp_path / "t.csv")
    lines = (tmp_path / "t.csv").read_text().splitlines()[1:]
    assert lines == [f"a,{value:.6g},{value:.10g}" for value in values]


def test_single_precision_shows_no_digits_that_it_lacks(tmp_path):
    write_csv(pd.DataFrame({"item": ["Q1"], "share": np.float32([0.1])}), tmp_path / "t.csv")
    assert (tmp_path / "t.csv").read_text().splitlines()[1] == "Q1,0.1"
