"""`search` on real runs: it spends compute only where the answer is."""

import json

import pytest

from tests import newcomer
from tests.newcomer import INLINE, effort, rows, rsweep

FINE = [round(0.002 * step, 3) for step in range(1, 33)]
SPEC = f"""robustness:
  fgsm: {{algorithm: torchattacks.FGSM, eps: {FINE}, visualisers: []}}
requirements:
  - {{assessor: fgsm, level: 0.064, max_drop: 0.15}}
"""


@pytest.fixture(scope="module")
def spec(tmp_path_factory):
    return newcomer.spec(newcomer.project(tmp_path_factory.mktemp("project"), 128), SPEC)


def passes(out):
    return effort(out)["forward_passes"] + effort(out)["backward_passes"]


def searched(spec, out, *overrides, code):
    rsweep("run", spec, "search=true", *overrides, "--out", out, *INLINE, code=code)
    (search,) = json.loads((out / "manifest.json").read_text())["searches"]
    return search, rows("check", out, code=code)[0]


def test_search_finds_the_fine_ladders_level_in_a_third_of_the_passes(spec, tmp_path):
    plain = ("decide_on=estimate", "robustness.fgsm.algorithm=torchattacks.BIM")
    rsweep("run", spec, *plain, "--out", tmp_path / "full", *INLINE, code=3)
    search, verdict = searched(spec, tmp_path / "search", *plain, code=3)
    assert search["ending"] == "lowered" and len(search["looked_at"]) == 6
    assert verdict["tolerated_level"] == rows("check", tmp_path / "full", code=3)[0]["tolerated_level"] > 0
    assert passes(tmp_path / "search") <= passes(tmp_path / "full") / 3
    assert effort(tmp_path / "search")["cells_reused"] == 0


def test_search_stops_at_once_where_the_level_holds_or_is_far_over(spec, tmp_path):
    search, verdict = searched(spec, tmp_path, "requirements.0.max_drop=0.6", code=0)
    assert (search["ending"], search["looked_at"]) == ("holds", [0.064])
    assert "99.17% interval" in verdict["claim"]  # six looks were possible
    search, verdict = searched(spec, tmp_path, "requirements.0.max_drop=0.01", code=3)
    assert (search["ending"], verdict["tolerated_level"]) == ("far_over", None)
    assert effort(tmp_path)["cells_computed"] == 0


def test_each_look_at_a_transform_costs_one_pass(spec, tmp_path):
    noise = "robustness.fgsm={algorithm: image.gaussian_noise, level: 1}"
    search, _ = searched(spec, tmp_path, noise, "requirements.0.level=1", "search_margin=1", code=(3, 4))
    looks = len(search["looked_at"])
    assert looks == 5 and passes(tmp_path) <= 1.05 * 128 * (1 + looks)  # close calls are asked twice


def test_a_weak_attack_cannot_pass_through_a_search(spec, tmp_path):
    weak = "robustness.fgsm={algorithm: torchattacks.BIM, eps: 0.064, constructor: {steps: 2, alpha: 0.0001}}"
    search, verdict = searched(spec, tmp_path, weak, code=4)
    assert search["ending"] == "holds" and "suspect" in verdict["reason"]


def test_search_bisects_a_continuous_level_without_a_ladder_and_resumes(spec, tmp_path):
    alone = ("robustness.fgsm.eps=0.064", "search_margin=0.5")
    search, verdict = searched(spec, tmp_path, *alone, code=(3, 4))
    assert search["ending"] == "lowered" and 0 < verdict["tolerated_level"] < 0.064
    assert searched(spec, tmp_path, *alone, code=(3, 4)) == (search, verdict)
    assert effort(tmp_path)["cells_computed"] == 0
