import base64
import io

import numpy as np
import pytest
from PIL import Image

from rsweep import results
from rsweep.outputs import figures, visualisers
from rsweep.outputs.scored import scored
from rsweep.outputs.sheet import sheet
from rsweep.spec.types import Visualiser
from rsweep.store.examples import Examples
from tests.synthetic import Sweep, example_run

OWN = """
from pathlib import Path
from matplotlib.figure import Figure

Path(__file__).with_name("ran").touch()

def draw(examples, inches):
    figure = Figure(figsize=(inches, inches), dpi=10)
    figure.subplots().imshow(examples.perturbed[0][0])
    return figure
"""


def pixels(png):
    return np.asarray(Image.open(io.BytesIO(png)).convert("RGB"))


def area(png, colour):
    return int((pixels(png) == colour).all(axis=2).sum())


def flat(*greys, channels=3):
    return np.stack([np.full((channels, 32, 32), grey / 255, np.float32) for grey in greys])


@pytest.fixture
def examples(tmp_path):
    sweep = Sweep(tmp_path, np.array([0, 1, 1]))
    sweep.clean(prediction=[0, 1, 1], confidence=[0.9, 0.8, 0.7])
    pictures = flat(10, 20, 30), flat(14, 18, 30)
    given = {"prediction": [1, 1, 1], "confidence": [0.6, 0.5, 0.5], "status": {2: "attack_failed"}}
    attack = sweep.attack("pgd", 4 / 255, pictures=pictures, **given)
    return scored(sweep.finish(class_names=["cat", "dog"]), attack)


def test_examples_carry_true_and_predicted_names_and_confidence(examples):
    assert examples.labels == ["cat", "dog", "dog"]
    assert list(map(str, examples.before)) == ["90% cat", "80% dog", "70% dog"]
    assert list(map(str, examples.after)) == ["60% dog", "50% dog", "attack failed"]


def test_an_image_pair_shows_the_very_pixels_that_were_scored(examples):
    png = visualisers.image_pair(examples, max_samples=2)
    assert [area(png, (grey,) * 3) for grey in (10, 14, 20, 18, 30)] == [128 * 128] * 4 + [0]
    assert area(png, (178, 24, 43)) == 128 * 128  # the largest change gets the strongest red


def test_each_option_of_the_image_pair_takes_effect(examples):
    def drawn(**options):
        return visualisers.image_pair(examples, max_samples=1, **options)

    assert area(drawn(include_clean_input=False), (10, 10, 10)) == 0
    assert area(drawn(include_perturbation_map=False), (178, 24, 43)) == 0
    assert area(drawn(diff_scale=1), (178, 24, 43)) == 0
    assert area(drawn(cmap="bwr"), (255, 0, 0)) == 128 * 128
    assert len(pixels(drawn(show_sample_names=True))) > len(pixels(drawn()))


@pytest.mark.parametrize(
    ("name", "expected"), [("signed_dominant", -6), ("mean", -1), ("mean_abs", 3), ("max_abs", 6)]
)
def test_channels_are_aggregated_as_named(examples, name, expected):
    assert visualisers.AGGREGATES[name](np.array([1.0, -6, 2]).reshape(3, 1, 1)).item() == expected
    assert (
        area(visualisers.perturbation_heatmap(examples, aggregate_channels=name), (178, 24, 43)) == 128 * 128
    )


def test_a_sheet_matches_rows_by_sample_and_takes_grey_images():
    mild = Examples(["a", "b"], ["a", "b"], flat(10, 20, channels=1), flat(11, 21, channels=1))
    harsh = Examples(["b"], ["b"], flat(20, channels=1), flat(22, channels=1))
    image = pixels(sheet("dark", [("1", mild), ("2", harsh)]))
    rows, columns = zip(*(np.argwhere((image == g).all(axis=2))[0] for g in (10, 20, 21, 22)), strict=True)
    assert rows[0] < rows[1] == rows[2] == rows[3]
    assert columns[0] == columns[1] < columns[2] < columns[3]


def test_a_sheet_takes_text():
    kept = Examples(["a"], ["a"], np.array(["naïve\x1b " * 200]), np.array([""]))
    assert pixels(sheet("typos", [("0.1", kept)])).shape[1] > 500


def test_the_figures_are_saved_in_the_run(stored):
    run = results.Run(stored)
    results.publish(run, own_code=False, tracking=None)
    saved = stored.folder.names("figures")
    assert saved == {"figures/index.json", *(f"figures/{name}.png" for name in run.figures)}
    for kind in ("curves", "image_pair", "perturbation_heatmap", "corruption_accuracy", "preview"):
        assert any(name.endswith(f"{kind}.png") for name in saved)
    assert "figures/pgd-PGD-2-255-plain-image_pair.png" in saved  # the level that a requirement names


def test_figures_are_bounded_and_no_assessor_goes_without(tmp_path):
    sweep = Sweep(tmp_path, np.array([0, 1]))
    sweep.clean(correct=[True, True])
    for assessor, algorithm in [*(("many", f"image.a{i}") for i in range(60)), ("../last", "image.b")]:
        sweep.add(assessor, algorithm, 1.0, correct=[True, False], pictures=(flat(1), flat(2)))
    names = [figure.name for figure in figures.pictures(results.overview(results.Run(sweep.finish())))]
    assert len(set(names)) == figures.MOST_FIGURES
    assert "last-b-preview" in names


def test_a_users_visualiser_runs_with_the_sweep_and_never_on_opening(tmp_path):
    (tmp_path / "mine.py").write_text(OWN)
    own = Visualiser(
        target=f"{tmp_path}/mine.py:draw", constructor={"inches": 7}, call={"show_sample_names": False}
    )
    stored = example_run(tmp_path / "run", visualisers={"pgd": [own]})
    results.publish(results.Run(stored), own_code=False, tracking=None)
    results.report(results.open(tmp_path / "run"))
    assert not (tmp_path / "ran").exists()

    results.publish(results.Run(stored), own_code=True, tracking=None)
    (tmp_path / "mine.py").unlink()
    opened = results.open(tmp_path / "run")
    figure = opened.figures["pgd-PGD-4-255-plain-draw"]
    assert pixels(figure._repr_png_()).shape == (70, 70, 3)
    assert base64.b64encode(figure.png).decode() in results.report(opened)


def test_a_visualiser_that_fails_is_a_warning(tmp_path, caplog):
    broken = Visualiser(target="ImagePairVisualiser", constructor={"cmap": "viridiss"})
    stored = example_run(tmp_path, visualisers={"pgd": [broken]})
    results.publish(results.Run(stored), own_code=True, tracking=None)
    assert 'Did you mean "viridis"' in caplog.text
    assert stored.folder.get("report.html")


def test_pictures_of_an_earlier_sweep_in_the_same_folder_are_not_reused(tmp_path):
    for grey in (50, 60):
        sweep = Sweep(tmp_path, np.array([0, 1]))
        sweep.clean(correct=[True, True])
        sweep.add(
            "dark", "image.gamma", 1.0, key=f"c{grey}", correct=[True, True], pictures=(flat(1), flat(grey))
        )
        run = results.Run(sweep.finish())
        assert area(run.figures["dark-gamma-preview"].png, (grey,) * 3) >= 128 * 128
        results.publish(run, own_code=False, tracking=None)
