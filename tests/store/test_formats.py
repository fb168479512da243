"""A run of each released format keeps opening. The archives are never written again."""

import zipfile
from pathlib import Path

import polars as pl
import pytest

import rsweep
from rsweep.store.keys import FORMAT


@pytest.fixture(params=range(1, FORMAT + 1))
def stored(request, tmp_path):
    with zipfile.ZipFile(Path(__file__).with_name(f"format{request.param}.zip")) as archive:
        archive.extractall(tmp_path)
    return tmp_path


def test_a_stored_run_opens_whole(stored):
    run, then = rsweep.open(stored), pl.read_csv(stored / "results.csv")
    for column in ("n", "clean", "value", "drop"):
        assert run.results[column].to_list() == pytest.approx(then[column].to_list())
    assert run.outcomes.collect().height == 40 * 6
    assert run.verdicts["verdict"].to_list() == ["violated"]
    assert run.figures


def test_a_later_format_is_refused_with_the_fix(stored):
    manifest = stored / "manifest.json"
    manifest.write_text('{"format": 1000}')
    with pytest.raises(rsweep.SpecError, match="Upgrade"):
        rsweep.open(stored)
