import textwrap

import pytest

from rsweep.errors import SpecError
from rsweep.spec import load

BASE = {"model": "model: nets.py:net", "data": "data: test.npz"}


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Writes specs/sweep.yaml below the current folder. A model and data are added at the end if missing."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "specs").mkdir()

    def write(text):
        text = textwrap.dedent(text).strip("\n")
        missing = [line for key, line in BASE.items() if f"\n{key}" not in f"\n{text.lower()}"]
        (tmp_path / "specs/sweep.yaml").write_text("\n".join([text, *missing, ""]), encoding="utf-8")
        return "specs/sweep.yaml"

    return write


@pytest.fixture
def read(write):
    return lambda text, *overrides: load(write(text), overrides)


@pytest.fixture
def refusal(read):
    def refusal(text, *overrides):
        with pytest.raises(SpecError) as caught:
            read(text, *overrides)
        return str(caught.value)

    return refusal
