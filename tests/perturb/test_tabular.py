import numpy as np
import polars as pl
import pytest
import torch

from rsweep.data.types import ColumnProfile
from rsweep.errors import SpecError
from rsweep.perturb import inputs, tabular

COUNT = 2000
SEEDS = [2**63 + row for row in range(COUNT)]
ROWS = pl.DataFrame(
    {
        "^mass$": np.linspace(0, 100, COUNT, dtype=np.float32),
        "count": np.arange(COUNT) % 50,
        "constant": np.ones(COUNT),
        "colour": ["red", "red", "blue", None] * (COUNT // 4),
        "flag": [True, False] * (COUNT // 2),
    }
)
PROFILE = {
    "^mass$": ColumnProfile(30.0),
    "count": ColumnProfile(14.0),
    "constant": ColumnProfile(0.0),
    "colour": ColumnProfile(None, ("blue", "green", "red")),
    "flag": ColumnProfile(None, (False, True)),
}
LEVELLED = [tabular.noise, tabular.missing, tabular.rounding, tabular.swap_categories]


def perturbed(perturb, level, **settings):
    return perturb(ROWS, level, SEEDS, profile=PROFILE, **settings)


@pytest.mark.parametrize("perturb", LEVELLED)
def test_level_zero_changes_nothing(perturb):
    assert perturbed(perturb, 0).equals(ROWS)


@pytest.mark.parametrize("perturb", LEVELLED)
def test_a_row_does_not_depend_on_its_batch(perturb):
    whole = perturbed(perturb, 0.5)
    assert not whole.equals(ROWS) and whole.columns == ROWS.columns
    for rows in ([7], [30, 2, 11, 5, 9], []):
        assert perturb(ROWS[rows], 0.5, [SEEDS[row] for row in rows], profile=PROFILE).equals(whole[rows])


def test_noise_is_in_units_of_each_columns_spread():
    noisy = perturbed(tabular.noise, 0.5)
    assert (noisy["^mass$"] - ROWS["^mass$"]).std() == pytest.approx(15, rel=0.05)
    assert (noisy["count"] - ROWS["count"]).std() == pytest.approx(7, rel=0.05)
    assert noisy["^mass$"].dtype == pl.Float32
    assert noisy[:, 2:].equals(ROWS[:, 2:])
    assert perturbed(tabular.noise, 0.5, columns="count")["^mass$"].equals(ROWS["^mass$"])


def test_rounding_goes_to_the_nearest_step():
    rounded = perturbed(tabular.rounding, 0.5)
    assert set(rounded["count"]) == set(range(0, 50, 7))
    assert np.abs((rounded["^mass$"] - ROWS["^mass$"]).to_numpy()).max() <= 7.5


def test_the_level_is_the_share_of_cells_left_empty():
    emptied = perturbed(tabular.missing, 0.3)
    assert emptied.schema == ROWS.schema
    assert emptied["count"].null_count() / COUNT == pytest.approx(0.3, abs=0.03)
    assert not emptied["count"].is_null().equals(emptied["flag"].is_null())


def test_a_dropped_column_is_empty_or_filled():
    assert perturbed(tabular.drop_column, "colour")["colour"].null_count() == COUNT
    assert set(perturbed(tabular.drop_column, "count", fill=-0.5)["count"]) == {-0.5}


def test_a_swapped_category_is_another_of_the_whole_table():
    swapped = perturbed(tabular.swap_categories, 0.4)
    from_red = swapped["colour"].filter(ROWS["colour"] == "red")
    assert [(from_red == name).mean() for name in ("blue", "green")] == pytest.approx([0.2, 0.2], abs=0.04)
    assert swapped["colour"].is_null().equals(ROWS["colour"].is_null())
    assert perturbed(tabular.swap_categories, 1)["flag"].equals(~ROWS["flag"])


@pytest.mark.parametrize(
    ("perturb", "level", "settings", "message"),
    [
        (tabular.drop_column, "color", {}, 'Did you mean "colour"'),
        (tabular.drop_column, "count", {"fill": "many"}, "does not fit"),
        (tabular.noise, 1, {"columns": ["colour"]}, "numeric"),
        (tabular.missing, 1, {"columns": []}, "no input column"),
    ],
)
def test_a_bad_setting_is_a_spec_error(perturb, level, settings, message):
    with pytest.raises(SpecError, match=message):
        perturbed(perturb, level, **settings)


def test_a_table_without_categories_cannot_pass_as_robust_to_swaps():
    with pytest.raises(SpecError, match="no categorical"):
        tabular.swap_categories(ROWS[:, :2], 0.5, SEEDS, profile=PROFILE)


def test_a_missing_input_is_blank_and_the_others_stay():
    given = {"photo": torch.ones(2, 3, 4, 4), "caption": ["a", "b"], "facts": ROWS[:2]}
    blank = {name: inputs.missing(given, name, SEEDS[:2]) for name in given}
    assert blank["photo"]["photo"].equal(torch.zeros(2, 3, 4, 4)) and given["photo"].all()
    assert blank["caption"]["caption"] == ["", ""] and blank["caption"]["photo"] is given["photo"]
    assert blank["facts"]["facts"].rows() == [(None,) * 5] * 2
    with pytest.raises(SpecError, match='Did you mean "photo"'):
        inputs.missing(given, "foto", SEEDS[:2])
    with pytest.raises(SpecError, match="several inputs"):
        inputs.missing(["a"], "caption", SEEDS[:1])
