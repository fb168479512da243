import numpy as np
import pytest
from numpy.random import default_rng

from rsweep.perturb import dna

WINDOW = "".join(default_rng(0).choice(list("ACGT"), 200))


@pytest.mark.parametrize(
    ("strand", "other"),
    [("AACG", "CGTT"), ("acgTN", "NAcgt"), ("AACGU", "ACGUU"), ("RYKMBVDHSW-", "-WSDHBVKMRY")],
)
def test_reverse_complement_knows_case_rna_and_ambiguous_bases(strand, other):
    assert dna.reverse_complement(strand, None, None) == other
    assert dna.reverse_complement(other, None, None) == strand


def test_a_protein_has_no_reverse_complement():
    with pytest.raises(ValueError, match="'L'"):
        dna.reverse_complement("MKL", None, None)


@pytest.mark.parametrize("perturb", [dna.substitution, dna.indel, dna.window_shift, dna.n_masking])
def test_level_zero_changes_nothing(perturb):
    assert perturb(WINDOW, 0, default_rng(0)) == WINDOW
    assert perturb("", 1, default_rng(0)) == ""


@pytest.mark.parametrize(("perturb", "letters"), [(dna.substitution, "ACGT"), (dna.n_masking, "N")])
def test_the_level_is_the_share_of_bases_that_differ(perturb, letters):
    for seed in range(20):
        changed = perturb(WINDOW, 0.1, default_rng(seed))
        new = [theirs for ours, theirs in zip(WINDOW, changed, strict=True) if ours != theirs]
        assert len(new) == 20 and set(new) <= set(letters)


def test_substitution_keeps_case_rna_and_unknown_bases():
    changed = dna.substitution("aaaaaaaaaaaaNU", 1, default_rng(0))
    assert set(changed[:12]) == set("cgu") and changed[12] == "N" and changed[13] in "ACG"


def test_indels_keep_the_window_length_unless_told_not_to():
    assert {len(dna.indel(WINDOW, 0.1, default_rng(seed))) for seed in range(20)} == {200}
    growth = [
        len(dna.indel(WINDOW, 0.005, default_rng(seed), keep_length=False)) - 200 for seed in range(300)
    ]
    assert set(growth) == {-1, 1} and abs(np.mean(growth)) < 0.2


@pytest.mark.parametrize(
    ("level", "shifted"), [(2, "GTACNN"), (-1.0, "NACGTA"), (9, "NNNNNN"), (-9, "NNNNNN")]
)
def test_a_shifted_window_is_filled_with_unknown_bases(level, shifted):
    assert dna.window_shift("ACGTAC", level, default_rng(0)) == shifted
    assert "N" not in dna.window_shift("ACGTAC", level, default_rng(0), fill="random")
