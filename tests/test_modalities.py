"""The example specs in jobs/, run from end to end."""

import inspect
import pkgutil
import runpy
import shutil
from pathlib import Path

import polars as pl
import pytest
from rdkit import Chem

from rsweep import catalog
from rsweep.errors import ModelError
from rsweep.execute.work import Options
from rsweep.results import Run
from rsweep.spec import load
from rsweep.sweep import fill

JOBS = Path(__file__).parents[1] / "jobs"
PUBLIC = {
    "splice": "splice.csv",
    "peptides": "amp_vs_uniprot.csv",
    "bbbp": "bbbp.csv",
    "esol": "esol_delaney.csv",
}
FAMILIES = ("text", "tabular", "inputs", "dna", "protein", "molecule")


@pytest.fixture(scope="module")
def jobs(tmp_path_factory):
    """A copy of jobs/ as a fresh checkout has it."""
    absent = shutil.ignore_patterns(*(f"{name}_*" for name in PUBLIC))
    return shutil.copytree(JOBS, tmp_path_factory.mktemp("checkout") / "jobs", ignore=absent)


@pytest.fixture(scope="module")
def prepare():
    return runpy.run_path(str(JOBS / "prepare.py"))["write"]


@pytest.fixture(scope="module")
def prepared(jobs, prepare, shared):
    for name, file in PUBLIC.items():
        prepare(name, shared / file, jobs / "data")
    return jobs


def sweep(spec, out, *overrides):
    try:
        # Without the report, which has its own tests and costs more than these sweeps.
        stored = fill(load(spec, ["tracking=false", *overrides]), str(out), Options("inline"))
    except ModelError as error:
        if isinstance(error.__cause__, OSError) and "hf:" in str(error):
            pytest.skip(f"the model cannot be downloaded: {error}")
        raise
    assert not stored.manifest.set_aside
    return Run(stored)


def rows(run, **where):
    return run.results.filter(**{"slice": "all", **where})


def row(run, **where):
    return rows(run, **where).row(named=True)


@pytest.mark.parametrize("name", [name for name, a in catalog.algorithms().items() if a.family in FAMILIES])
def test_each_row_names_a_function_that_fits_it(name):
    algorithm = catalog.find(name)
    parameters = inspect.signature(pkgutil.resolve_name(algorithm.target)).parameters
    assert list(parameters)[1:3] == ["level", "rng" if algorithm.per_sample else "seeds"]
    assert ("profile" in parameters) == algorithm.needs_profile
    assert algorithm.concerns and algorithm.label_note


@pytest.mark.parametrize("name", ["diabetes", "questions"])
def test_the_bundled_tables_are_what_prepare_writes(prepare, name, tmp_path):
    for written in prepare(name, None, tmp_path):
        assert pl.read_csv(written).equals(pl.read_csv(JOBS / "data" / written.name))


@pytest.mark.parametrize("name", PUBLIC)
def test_no_evaluated_sample_is_trained_on(prepared, name):
    train, test = (pl.read_csv(prepared / "data" / f"{name}_{half}.csv") for half in ("train", "test"))
    column = "smiles" if "smiles" in train.columns else "sequence"
    assert len(test) > 500 and not set(train[column]) & set(test[column])


def test_distilbert_gives_its_published_accuracy_on_sst2(shared, tmp_path):
    spec = {
        "model": {"source": "hf:distilbert/distilbert-base-uncased-finetuned-sst-2-english"},
        "data": {"source": str(shared / "sst2_dev.tsv"), "input": "sentence", "label": "label"},
    }
    clean = sweep(spec, tmp_path).outcomes.collect()
    assert (clean["correct"].sum(), len(clean)) == (794, 872)


def test_distilbert_has_a_typo_curve_by_length(jobs, shared, tmp_path):
    only_typos = "robustness={typos: {algorithm: text.typos, level: 1}}"
    source = f"data.source={shared / 'sst2_dev.tsv'}"
    run = sweep(jobs / "text.yaml", tmp_path, source, "data.limit=48", only_typos, "requirements=[]")
    assert row(run, level=1)["drop_low"] > 0
    by_length = rows(run, slice="length", level=1)
    assert len(by_length) > 1 and by_length["n"].sum() == 48


def test_a_generator_is_scored_by_exact_match(jobs, tmp_path):
    run = sweep(jobs / "generation.yaml", tmp_path, "data.limit=8")
    matches = rows(run, metric="exact_match")
    assert len(matches) == 6 and matches["clean"].min() >= 7 / 8 and not matches["failures"].sum()


def test_a_table_model_gives_what_plain_scikit_learn_gives(jobs, tmp_path):
    run = sweep(jobs / "tabular.yaml", tmp_path)
    model = runpy.run_path(str(jobs / "models" / "patients.py"))["table"]()
    table = pl.read_csv(jobs / "data" / "diabetes_test.csv").to_pandas()
    dropped = row(run, assessor="not_measured", level_name="bmi", metric="accuracy")
    assert dropped["clean"] == pytest.approx(model.score(table, table["progression"]))
    assert dropped["value"] == pytest.approx(model.score(table.assign(bmi=None), table["progression"]))
    assert not run.results["failures"].sum()


def test_each_of_several_inputs_can_be_blanked_or_perturbed(jobs, tmp_path):
    run = sweep(jobs / "several-inputs.yaml", tmp_path, "metrics=[accuracy, flip_rate]")
    flips = rows(run, metric="flip_rate")
    assert len(flips) == 6 and (flips["value"] > 0).all() and not flips["failures"].sum()
    assert row(run, assessor="absent", level_name="note", metric="accuracy")["clean"] > 0.65


def test_a_splice_model_is_lost_on_a_shifted_window(prepared, tmp_path):
    run = sweep(prepared / "dna.yaml", tmp_path, "data.limit=300")
    shifted = row(run, assessor="shift", level=1)
    assert shifted["clean"] > 0.9 and shifted["drop_low"] > 0.2
    assert rows(run, assessor="strand", slice="gc_content")["n"].sum() == 300


def test_a_peptide_model_is_sensitive_to_mutations(prepared, tmp_path):
    run = sweep(prepared / "protein.yaml", tmp_path, "data.limit=1000")
    any_other = row(run, algorithm="protein.mutation", level=0.3)
    similar = row(run, algorithm="protein.conservative_mutation", level=0.3)
    assert any_other["clean"] > 0.8 and any_other["drop_low"] > 0 and similar["drop_low"] > 0


def test_randomised_smiles_move_a_character_model_and_not_a_fingerprint_model(prepared, tmp_path):
    only_spelling = "robustness={spelling: {algorithm: molecule.randomised_smiles}}"
    run = sweep(prepared / "molecule.yaml", tmp_path, only_spelling)
    fingerprint = row(run, model="fingerprint", metric="accuracy")
    assert fingerprint["clean"] > 0.8 and fingerprint["drop"] == 0
    assert row(run, model="characters", metric="accuracy")["drop_low"] > 0
    assert row(run, model="fingerprint", metric="changed_share")["value"] > 0.98

    smiles = pl.read_csv(prepared / "data" / "bbbp_test.csv")["smiles"]
    invalid = sum(Chem.MolFromSmiles(text) is None for text in smiles)
    assert (fingerprint["n"], fingerprint["failures"]) == (len(smiles), invalid) and invalid > 0


def test_regression_gives_the_plain_error(prepared, tmp_path):
    run = sweep(prepared / "regression.yaml", tmp_path, "~robustness.preparation", "metrics=[rmse]")
    model = runpy.run_path(str(prepared / "models" / "molecules.py"))["solubility"]("data/esol_train.csv")
    table = pl.read_csv(prepared / "data" / "esol_test.csv")
    errors = model.predict(table["smiles"].to_list()) - table["solubility"].to_numpy()
    spelling = row(run, assessor="spelling", metric="rmse")
    assert spelling["clean"] == pytest.approx((errors**2).mean() ** 0.5, abs=1e-5)
    assert spelling["drop"] == pytest.approx(0, abs=1e-6)
    assert row(run, assessor="charge", level=2, metric="rmse")["drop"] != 0


def test_a_screen_shows_its_share_of_actives(prepared, tmp_path):
    run = sweep(prepared / "screening.yaml", tmp_path)
    assert row(run, assessor="charge", metric="auroc")["clean"] > 0.85
    assert row(run, assessor="decoys", level=1, metric="active_share")["value"] == 0.5
