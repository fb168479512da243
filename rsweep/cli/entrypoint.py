"""What a submitted job runs on the cluster: `rsweep run`, with the spec that was sent along."""

import json
import os
import sys
import tempfile
from pathlib import Path
from typing import Any


def enter_bundle() -> None:
    """Go to where this node unpacked the job, which is where this file lies. Ray calls it in each worker."""
    os.chdir(Path(__file__).parents[2])


def run() -> None:
    import yaml

    from rsweep.cli import main
    from rsweep.execute import bundle

    enter_bundle()
    orders = json.loads(Path(bundle.ORDERS).read_text())
    spec = bundle.with_secrets(orders["spec"], json.loads(os.environ.get(bundle.SECRETS, "[]")))
    _keep_tracking_off_this_folder(spec)
    with tempfile.TemporaryDirectory(prefix="rsweep-spec-") as private:
        file = Path(private, "submitted.yaml")
        file.write_text(yaml.safe_dump(spec, sort_keys=False))
        sys.argv = ["rsweep", "run", str(file), "--address=auto", *orders["arguments"]]
        main()


def _keep_tracking_off_this_folder(spec: dict[str, Any]) -> None:
    if not spec["tracking"]:
        return
    uri = spec["tracking"]["uri"] or os.environ.get("MLFLOW_TRACKING_URI")
    if not uri:
        spec["tracking"] = False
        print(
            "Warning: no MLflow server is named, and a store in the job's folder would vanish with it. "
            "Nothing is tracked; `rsweep log` adds the finished run to any store.",
            file=sys.stderr,
        )
    elif uri.startswith("sqlite:///"):
        file = Path(uri.removeprefix("sqlite:///"))
        if not (file.is_absolute() and file.parent.is_dir()):
            print(
                f"Error: node {os.uname().nodename} has no lasting folder for the tracking store {file}. "
                "Give an MLflow server with tracking.uri=http://HOST:5000, or tracking=false.",
                file=sys.stderr,
            )
            sys.exit(2)


if __name__ == "__main__":
    run()
