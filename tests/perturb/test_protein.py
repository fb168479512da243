import numpy as np
import pytest
from numpy.random import default_rng

from rsweep.perturb import protein
from rsweep.perturb.protein import BLOSUM62, RESIDUES

SEQUENCE = RESIDUES * 5
ALIGNMENT = "#4\n>ss_pred\nCCHH\n>query\nMKVL\n>far\nA--L\n>near\nMKaaVI\n>middle\nMK\n--\n>same\nMKVL\n"
ATOM = "ATOM      1  CA  ALA A   1      11.104  -6.134 106.504  1.00 20.00           C\n"


def test_blosum62_is_symmetric_and_has_the_published_entries():
    assert all(BLOSUM62[a][b] == BLOSUM62[b][a] for a in RESIDUES for b in RESIDUES)
    assert [BLOSUM62[a][a] for a in RESIDUES] == [4, 5, 6, 6, 9, 5, 5, 6, 8, 4, 4, 5, 5, 6, 7, 4, 5, 11, 7, 4]
    assert [BLOSUM62[a][b] for a, b in ("IV", "FY", "WY", "KR", "DE", "DL", "WP")] == [3, 3, 2, 2, 2, -4, -4]


@pytest.mark.parametrize("perturb", [protein.mutation, protein.conservative_mutation, protein.masking])
@pytest.mark.parametrize("level", [0, 0.2, 1])
def test_the_level_is_the_share_of_residues_that_differ(perturb, level):
    changed = perturb(SEQUENCE, level, default_rng(0))
    assert sum(ours != theirs for ours, theirs in zip(SEQUENCE, changed, strict=True)) == 100 * level


def test_a_conservative_mutation_scores_above_zero_where_any_does():
    changed = protein.conservative_mutation(SEQUENCE * 10, 1, default_rng(0))
    for ours, theirs in zip(SEQUENCE * 10, changed, strict=True):
        assert BLOSUM62[ours][theirs] >= {"C": 0, "G": 0, "P": -1}.get(ours, 1)


def test_gaps_and_unknown_residues_are_not_mutated_or_masked():
    assert protein.mutation("X-*", 1, default_rng(0)) == protein.masking("X-*", 1, default_rng(0)) == "X-*"
    assert protein.masking("M-", 1, default_rng(0), mask="<mask>") == "<mask>-"


def test_truncation_cuts_at_least_one_residue():
    assert [protein.truncation("MKVL", level, None) for level in (0, 0.01, 0.5)] == ["MKVL", "MKV", "MK"]
    assert protein.truncation("MKVL", 0.5, None, side="start") == "VL"


def test_homolog_removal_keeps_the_query_and_the_annotations():
    assert protein.homolog_removal(ALIGNMENT, 0, default_rng(0)) == ALIGNMENT
    assert protein.homolog_removal(ALIGNMENT, 0.5, default_rng(0)).count(">") == 4
    assert protein.homolog_removal(ALIGNMENT, 1, default_rng(0)) == "#4\n>ss_pred\nCCHH\n>query\nMKVL\n"


def test_the_closest_homologs_can_go_first():
    rest = protein.homolog_removal(ALIGNMENT, 0.5, default_rng(0), closest_first=True)
    assert rest.endswith(">query\nMKVL\n>far\nA--L\n>middle\nMK\n--\n")


def test_coordinate_noise_has_the_stated_rmsd_and_touches_only_coordinates():
    head, *atoms, end = protein.coordinate_noise(f"HEADER x\n{ATOM * 2000}END", 1.5, default_rng(0)).split(
        "\n"
    )
    assert (head, end) == ("HEADER x", "END")
    assert {line[:30] + line[54:] for line in atoms} == {ATOM[:30] + ATOM[54:-1]}
    moves = np.array([[float(line[x : x + 8]) for x in (30, 38, 46)] for line in atoms])
    moves -= [11.104, -6.134, 106.504]
    assert np.sqrt((moves**2).sum(axis=1).mean()) == pytest.approx(1.5, rel=0.03)


@pytest.mark.parametrize("perturb", [protein.coordinate_noise, protein.homolog_removal])
def test_text_of_another_format_fails_and_does_not_pass_as_unchanged(perturb):
    with pytest.raises(ValueError, match="has no"):
        perturb("MKVL", 0.5, default_rng(0))
