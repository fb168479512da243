import pytest
from click.testing import CliRunner

from rsweep.cli import main
from rsweep.spec.types import Visualiser
from tests.synthetic import example_run

PICTURES = {
    "pgd": [Visualiser(target="ImagePairVisualiser"), Visualiser(target="PerturbationHeatmapVisualiser")],
    "weather": [Visualiser(target="CorruptionAccuracyVisualiser")],
}
SPEC = {
    "models": {"plain": {}, "hardened": {}},
    "robustness": {
        "pgd": {"algorithm": ["torchattacks.PGD"], "levels": [1 / 255, 2 / 255, 4 / 255]},
        "weather": {"algorithm": ["imagecorruptions.fog", "imagecorruptions.snow"], "levels": [1, 2, 3]},
    },
}


@pytest.fixture
def stored(tmp_path):
    return example_run(tmp_path / "run", visualisers=PICTURES, spec=SPEC)


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """Runs `rsweep ARGUMENTS` in an empty folder, in a terminal of 80 columns."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "80")
    return lambda *arguments: CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
