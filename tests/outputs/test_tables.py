import csv
import io
import json

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rsweep.errors import SpecError
from rsweep.outputs import tables, words


def read(text):
    return list(csv.DictReader(io.StringIO(text)))


@pytest.mark.parametrize("formula", ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", " =1"])
def test_a_formula_stays_text_in_csv(formula):
    assert read(tables.as_csv(pl.DataFrame({"name": [formula]}))) == [{"name": f"'{formula}"}]


def test_negative_numbers_and_ordinary_text_are_left_alone():
    frame = pl.DataFrame({"drop": [-0.5], "slice_value": ["-3"], "name": ["a=b"]})
    assert read(tables.as_csv(frame)) == [{"drop": "-0.5", "slice_value": "-3", "name": "a=b"}]


def test_a_formula_stays_text_in_a_heading_and_a_category():
    frame = pl.DataFrame({"=A1": pl.Series(["=1"], dtype=pl.Categorical)})
    assert read(tables.as_csv(frame)) == [{"'=A1": "'=1"}]


def test_a_named_level_stands_in_the_level_column():
    frame = pl.DataFrame({"level": [-2 / 255, None, None], "level_name": ["-2/255", "bf16", ""]})
    assert [row["level"] for row in json.loads(tables.as_json(frame))] == [-2 / 255, "bf16", None]
    assert [row["level"] for row in read(tables.as_csv(frame))] == [repr(-2 / 255), "bf16", ""]


def test_json_is_strict():
    assert json.loads(tables.as_json(pl.DataFrame({"x": [float("nan"), float("inf")]}))) == [{"x": None}] * 2
    assert json.loads(tables.as_json(pl.DataFrame({"x": []}))) == []


def test_an_export_that_fails_leaves_the_old_file(tmp_path):
    (tmp_path / "out.csv").write_text("old")
    with pytest.raises(pl.exceptions.InvalidOperationError):
        tables.export(pl.LazyFrame({"x": ["a"]}).cast(pl.Int8), str(tmp_path / "out.csv"))
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"out.csv": "old"}


def test_an_unknown_kind_of_file_is_refused(tmp_path):
    with pytest.raises(SpecError, match=r"\.parquet or \.csv"):
        tables.export(pl.LazyFrame(), str(tmp_path / "out.xlsx"))


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(st.text(max_size=40), st.text(max_size=40))
def test_marking_a_change_loses_no_letter_and_lets_no_control_through(before, after):
    shown = "".join(piece for piece, _ in words.marked(before, after))
    assert shown.split() == words.plain(after).split()
    assert not any(ord(letter) < 32 or 127 <= ord(letter) < 160 for letter in shown)
