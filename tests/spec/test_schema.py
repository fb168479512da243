import json
import re
from pathlib import Path

import jsonschema
import pytest

from rsweep.spec import dump, json_schema, load
from rsweep.spec.assessors import ASSESSOR_KEYS
from rsweep.spec.build import SPEC_KEYS
from rsweep.spec.reading import parse
from tests.spec.examples import RAITAP, SHORT

ROOT = Path(__file__).resolve().parents[2]
SCHEMA = json_schema()
VALIDATOR = jsonschema.Draft202012Validator(SCHEMA)


def test_the_published_schema_is_current():
    published = json.loads((ROOT / "docs/spec.schema.json").read_text())
    assert published == SCHEMA, "run: rsweep schema > docs/spec.schema.json"
    VALIDATOR.check_schema(SCHEMA)


def test_the_schema_has_the_keys_that_load_takes():
    assert set(SCHEMA["properties"]) == set(SPEC_KEYS)
    assert set(SCHEMA["$defs"]["Assessor"]["properties"]) == set(ASSESSOR_KEYS)


@pytest.mark.parametrize("text", [SHORT, RAITAP], ids=["short", "raitap"])
def test_the_schema_accepts_both_forms(text):
    tree = parse(text, "spec")[0]
    VALIDATOR.validate(tree)
    VALIDATOR.validate(dump(load(tree)))


def test_the_ready_specs_fit_the_schema():
    for path in sorted((ROOT / "jobs").glob("*.yaml")):
        VALIDATOR.validate(parse(path.read_text(encoding="utf-8"), path.name)[0])


@pytest.mark.parametrize(
    ("right", "wrong"),
    [("seed", "sead"), ("cpu", "tpu"), ("max_samples", "samples"), ("0.99", "99"), ("Foolbox", "Toolbox")],
)
def test_the_schema_notices_mistakes(right, wrong):
    assert not VALIDATOR.is_valid(parse(RAITAP.replace(right, wrong), "spec")[0])


def test_the_reference_names_every_key_and_its_examples_load():
    page = (ROOT / "docs/spec.md").read_text(encoding="utf-8")
    keys = {key for section in [SCHEMA, *SCHEMA["$defs"].values()] for key in section["properties"]}
    assert {key for key in keys if not re.search(rf"[`.]{key}[`:.]", page)} == set()
    for example in re.findall(r"```yaml\n(.*?)```", page, re.DOTALL):
        tree = {"model": "timm:x", "data": "d"} | parse(example, "example")[0]
        VALIDATOR.validate(tree)
        load(tree)
