import os
import tempfile
from pathlib import Path

import pytest

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
os.environ.pop("MLFLOW_TRACKING_URI", None)
os.environ.pop("RAY_ADDRESS", None)
os.environ.setdefault("OMP_NUM_THREADS", "1")

SHARED = Path(os.environ.get("RSWEEP_TEST_DATA") or Path(__file__).resolve().parents[2] / "shared" / "data")


@pytest.fixture(scope="session", autouse=True)
def private_cache():
    with tempfile.TemporaryDirectory(prefix="rsweep-cache-") as folder:
        os.environ["RSWEEP_CACHE"] = folder
        yield


@pytest.fixture(scope="session")
def shared():
    """The folder of real data and reference models, which is not part of the repository."""
    if not (SHARED / "nets.py").exists():
        pytest.skip("the reference data is absent; set RSWEEP_TEST_DATA to its folder")
    return SHARED
