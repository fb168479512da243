import json
import shlex
import shutil
import subprocess
from importlib.util import find_spec
from pathlib import Path

import jsonschema
import pytest
import yaml

ROOT = Path(__file__).resolve().parents[2]
CLUSTER = ROOT / "cluster"


def read(name):
    return yaml.safe_load((CLUSTER / name).read_text())


def kuberay_clusters():
    return [read("kuberay/raycluster.yaml")["spec"], read("kuberay/rayjob.yaml")["spec"]["rayClusterSpec"]]


def test_the_launcher_file_fits_rays_own_schema():
    schema = json.loads(
        Path(find_spec("ray").origin).with_name("autoscaler").joinpath("ray-schema.json").read_text()
    )
    launcher = read("aws-spot.yaml")
    jsonschema.validate(launcher, schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(launcher | {"max_wrokers": 1}, schema)


def test_only_workers_are_spot_machines():
    launcher = read("aws-spot.yaml")
    for name, kind in launcher["available_node_types"].items():
        assert ("InstanceMarketOptions" in kind["node_config"]) == (name != launcher["head_node_type"])


@pytest.mark.skipif(not shutil.which("shellcheck"), reason="shellcheck is not installed")
def test_the_slurm_script_passes_shellcheck():
    subprocess.run(["shellcheck", CLUSTER / "slurm.sbatch"], check=True)


@pytest.mark.parametrize("cluster", kuberay_clusters())
def test_kuberay_workers_have_gpus_and_the_heads_image(cluster):
    head = cluster["headGroupSpec"]["template"]["spec"]["containers"][0]
    for group in cluster["workerGroupSpecs"]:
        worker = group["template"]["spec"]["containers"][0]
        assert worker["image"] == head["image"]
        assert worker["resources"]["limits"]["nvidia.com/gpu"] == "1"
        assert group["minReplicas"] <= group["replicas"] <= group["maxReplicas"]


def test_no_file_opens_a_dashboard_to_a_network():
    assert all(cluster["headGroupSpec"]["serviceType"] == "ClusterIP" for cluster in kuberay_clusters())
    assert "--dashboard-host=127.0.0.1" in read("aws-spot.yaml")["head_start_ray_commands"][-1]
    assert "--include-dashboard=false" in (CLUSTER / "slurm.sbatch").read_text()


def test_the_rayjobs_entrypoint_is_a_valid_command():
    from rsweep.cli.sweep import run

    _, _, *arguments = shlex.split(read("kuberay/rayjob.yaml")["spec"]["entrypoint"])
    assert run.make_context("run", arguments).params["address"] == "auto"


def test_the_dockerfile_copies_only_what_exists():
    lines = (CLUSTER / "Dockerfile").read_text().splitlines()
    sources = [source for line in lines if line.startswith("COPY") for source in line.split()[1:-1]]
    assert sources
    assert [source for source in sources if not (ROOT / source).exists()] == []
