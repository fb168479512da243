"""Time and memory of `rsweep report` on 10 and 100 million outcomes.

python -m tests.benchmarks.report_scale [--samples 100000 1000000] [--conditions 100] [--folder DIR]

The runs have 1,000 classes and a slice on each; the larger one takes about 2 GB of disk.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

CLASSES = 1000


def build(folder, samples, conditions):
    import numpy as np

    from tests.synthetic import Sweep

    rng = np.random.default_rng(0)
    labels, ease = rng.integers(0, CLASSES, samples), rng.random(samples, np.float32)
    sweep = Sweep(folder, labels, columns={"camera": rng.integers(0, 4, samples)}, classes=CLASSES)

    def outcomes(harm):
        confidence = rng.random(samples, np.float32)
        return {"correct": ease + 0.1 * confidence > harm, "confidence": confidence, "loss": 1 - confidence}

    sweep.clean(**outcomes(0.2))
    for index in range(conditions - 1):
        sweep.add("made_up", f"made_up.kind{index // 5}", index % 5 + 1.0, **outcomes(0.25 + index % 5 / 10))
    sweep.finish(slices=["label", "camera"])


def report(folder):
    """Wall seconds, CPU seconds, peak bytes and rows of one real `rsweep report`."""
    command = [str(Path(sys.executable).with_name("rsweep")), "report", str(folder), "--format", "csv"]
    with tempfile.TemporaryFile() as output:
        start = time.perf_counter()
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=output).pid, 0)
        seconds = time.perf_counter() - start
        if status:
            sys.exit(f"{' '.join(command)} failed")
        output.seek(0)
        rows = sum(1 for _ in output) - 1
    return (
        seconds,
        usage.ru_utime + usage.ru_stime,
        usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024),
        rows,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--conditions", type=int, default=100)
    parser.add_argument("--folder", help="where the runs are written; default: the temporary folder")
    given, times = parser.parse_args(), []
    for samples in given.samples:
        with tempfile.TemporaryDirectory(dir=given.folder) as folder:
            # In a process of its own: a child's peak memory starts at that of its parent.
            code = "import sys; from tests.benchmarks.report_scale import build; "
            code += "build(sys.argv[1], *map(int, sys.argv[2:]))"
            arguments = [sys.executable, "-c", code, folder, str(samples), str(given.conditions)]
            subprocess.run(arguments, check=True, cwd=Path(__file__).parents[2])
            seconds, cpu, peak, rows = report(folder)
        times.append(seconds)
        print(
            f"{samples * given.conditions:>12,} outcomes: {seconds:.1f} s ({cpu:.1f} s of CPU), "
            f"{peak / 2**20:,.0f} MiB, {rows:,} rows; {seconds / times[0]:.1f} times the first",
            flush=True,
        )


if __name__ == "__main__":
    main()
