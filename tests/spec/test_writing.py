import json

import numpy as np
import pytest

from rsweep.errors import SpecError
from rsweep.spec import Questions, Spec, describe, dump, load, redact
from tests.spec.examples import RAITAP, SHORT


@pytest.mark.parametrize("text", [SHORT, RAITAP, "tracking: false"], ids=["short", "raitap", "untracked"])
def test_a_dumped_spec_loads_as_the_same_from_any_folder(read, text, monkeypatch):
    spec = read(text)
    monkeypatch.chdir("/")
    assert load(json.loads(json.dumps(dump(spec)))) == spec
    assert Spec.model_validate_json(spec.model_dump_json()) == spec
    assert Questions.model_validate_json(spec.questions().model_dump_json()) == spec.questions()


def test_live_objects_are_described_by_type_and_never_dumped():
    own = {"name": "mine", "source": lambda *_: 1, "direction": "higher"}
    spec = load({"model": np.zeros(3), "data": ["private text"], "metrics": [own]})
    described = json.dumps(describe(spec))
    assert "<live numpy.ndarray>" in described and "private text" not in described
    assert Questions.model_validate_json(spec.questions().model_dump_json()).metrics[0].name == "mine"
    with pytest.raises(SpecError, match=r"metrics\.0\.source: <live function>"):
        dump(spec)


def test_secrets_are_dumped_but_not_described_or_quoted_in_errors(read, refusal):
    spec = read("""
        model:
          source: hf:a/b
          args: {token: hush1, headers: {X-Api-Key: hush2}, mask_token: M}
        tracking: postgresql://me:hush3@localhost/db
        robustness: {token: dna.reverse_complement}
    """)
    described = describe(spec)
    assert "hush" not in json.dumps(described) and json.dumps(dump(spec)).count("hush") == 3
    assert described["models"]["b"]["args"]["mask_token"] == "M"
    assert described["robustness"]["token"]["levels"] == [None]
    assert "hush" not in refusal("seed: postgresql://me:hush@localhost/db")


@pytest.mark.parametrize(
    ("text", "redacted"),
    [
        ("at http://me:p@ss@localhost:5000/a now", "at http://me:***@localhost:5000/a now"),
        ("mysql://me:a/b@localhost/db", "mysql://me:***@localhost/db"),
        ("http://abc123@localhost", "http://***@localhost"),
        (
            "http://localhost/a?v=2&access_token=abc&sig=def",
            "http://localhost/a?v=2&access_token=***&sig=***",
        ),
        (
            "tracking.uri=http://localhost?X-Amz-Signature=abc",
            "tracking.uri=http://localhost?X-Amz-Signature=***",
        ),
        ("model.args.api_key=abc data.limit=3", "model.args.api_key=*** data.limit=3"),
        ("Authorization: Bearer abcdefgh1", "Authorization: Bearer ***"),
        ("http://localhost:5000/a@2x.png sqlite:////a/b.db", None),
    ],
)
def test_redact_hides_secrets_and_nothing_else(text, redacted):
    assert redact(text) == redact(redact(text)) == (redacted or text)
