"""`rsweep run` beside the plain library loops, each as a fresh process on all cores, start-up included.

    python tests/benchmarks/sweep_speed.py [CASE ...] [--only-rsweep]

It needs the reference data (RSWEEP_TEST_DATA). All cases take about an hour on two cores.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from plain_loops import CASES, DATA, MEAN, MODELS, STANDARD_CORRUPTIONS, STD

TARGETS = {  # times faster: by default, and with bisect
    "photos": (5, 6),
    "cifar": (3.5, 4.5),
    "robust": (1.4, 5),
    "twelve": (None, 10),
    "foolbox": (3, 4),
    "autoattack": (1, 3),
    "corruptions": (2,),
}


def timed(command, **options):
    start = time.perf_counter()
    done = subprocess.run([sys.executable, *map(str, command)], capture_output=True, text=True, **options)
    if done.returncode:
        sys.exit(done.stderr)
    return time.perf_counter() - start, done.stdout


def spec_of(case, folder):
    """The same samples as the loop's: the first ones of the file."""
    levels = list(case.levels)
    assessor = {
        "pgd": {
            "algorithm": "torchattacks.PGD",
            "eps": levels,
            "constructor": {"steps": 10, "alpha": "eps/4", "random_start": False},
        },
        "foolbox": {
            "algorithm": "foolbox.LinfPGD",
            "eps": levels,
            "constructor": {"steps": 40, "rel_stepsize": 0.01 / 0.3},
        },
        "autoattack": {"algorithm": "torchattacks.AutoAttack", "eps": levels},
        "corruptions": {
            "algorithm": [f"imagecorruptions.{name}" for name in STANDARD_CORRUPTIONS],
            "severity": levels,
        },
    }[case.method]
    if case.model == "resnet18":
        model, data = {"source": "timm:resnet18.a1_in1k"}, DATA / "imagenet200"
    else:
        factory, weights, file = MODELS[case.model]
        model = {"source": f"{DATA}/nets.py:{factory}", "weights": f"{DATA}/{weights}.safetensors"}
        model |= {"mean": MEAN, "std": STD} if case.model == "resnet20" else {}
        np.savez_compressed(
            data := folder / "data.npz", **{k: v[: case.samples] for k, v in np.load(DATA / file).items()}
        )
    return {"model": model, "data": {"source": str(data)}, "robustness": {"test": assessor}}


def sweep(case, shortcuts):
    import rsweep

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "spec.yaml").write_text(json.dumps(spec_of(case, folder) | {"shortcuts": shortcuts}))
        seconds, _ = timed(["-m", "rsweep", "run", "spec.yaml", "--out", "out"], cwd=folder)
        manifest = json.loads((folder / "out" / "manifest.json").read_text())
        rows = rsweep.open(folder / "out").results.filter(assessor="test", slice="all", metric="accuracy")
    findings = [finding["check"] for finding in manifest["findings"] if finding["suspect"]]
    fell_back = shortcuts == "bisect" and manifest["conditions"][-1]["shortcuts"] != "bisect"
    return seconds, rows["value"].to_numpy(), manifest["effort"], findings + ["fell back"] * fell_back


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--only-rsweep", action="store_true", help="skip the loops, for profiling")
    options, loops = parser.parse_args(), Path(__file__).with_name("plain_loops.py")
    for name in options.cases:
        case, base = CASES[name], None
        if not options.only_rsweep:
            batch = json.loads(timed([loops, "tune", name])[1])["batch"]
            base_seconds, said = timed([loops, "run", name, batch])
            base = json.loads(said.splitlines()[-1])
            print(
                f"{name}: loop at batch {batch}: {base_seconds:.1f} s, {base['passes']:,} passes", flush=True
            )
            print(f"  accuracy {np.round(base['accuracy'][:12], 4).tolist()}")
        for shortcuts, target in zip((True, "bisect"), TARGETS[name], strict=False):
            seconds, accuracy, effort, remarks = sweep(case, shortcuts)
            line = (
                f"{name}: shortcuts {shortcuts}: {seconds:.1f} s, {effort['forward_passes']:,} passes "
                f"({effort['backward_passes']:,} backward), "
                f"worker {effort['peak_worker_bytes'] / 2**30:.2f} GiB, "
                f"{effort['busy']:.0%} busy over {effort['seconds']:.1f} s"
            )
            if base:
                excess = accuracy - base["accuracy"]
                line += f"; {base_seconds / seconds:.2f}x (target {target})"
                line += f"; accuracy {excess.min():+.4f} to {excess.max():+.4f}"
            print(line, *remarks, flush=True)
            print(f"  accuracy {np.round(accuracy[:12], 4).tolist()}", flush=True)


if __name__ == "__main__":
    main()
