"""Real stored runs from given outcomes, so that analysis and outputs are tested without a model.

sweep = Sweep(tmp_path, labels, columns={"camera": cameras})
sweep.clean(logits=clean_logits)
sweep.add("weather", "imagecorruptions.fog", 3, correct=still_right, status={7: "model_error"})
run = sweep.finish(slices=["camera"], requirements=[{"assessor": "weather", "max_drop": 0.1}])
"""

import numpy as np
import polars as pl
from scipy.special import log_softmax

from rsweep.catalog import Kind, Levels
from rsweep.spec.types import Questions
from rsweep.store import keys, outcomes
from rsweep.store.examples import Examples
from rsweep.store.folder import Folder, cell_name
from rsweep.store.manifest import CLEAN, Block, Condition, Manifest, ModelRecord, SampleSet
from rsweep.store.stored import StoredRun

ANSWERS = ("prediction", "confidence", "loss", "rank", "brier", "score", "probabilities", "output_change")


def first(count, total):
    """`count` times True, then False."""
    return np.arange(total) < count


def from_logits(logits, labels):
    """The outcome columns that a worker derives from a classifier's outputs."""
    logits = np.asarray(logits, float)
    log = log_softmax(logits, axis=1)
    probabilities, classes = np.exp(log), logits.shape[1]
    found = {"prediction": log.argmax(1), "confidence": probabilities.max(1)}
    if classes <= outcomes.MOST_STORED_CLASSES:
        found["probabilities"] = probabilities.astype(np.float32)
    if classes == 2:
        found["score"] = logits[:, 1] - logits[:, 0]
    if labels is not None:
        own = log[np.arange(len(log)), labels]
        brier = (probabilities**2).sum(1) - 2 * np.exp(own) + 1
        found |= {
            "loss": -own,
            "rank": (log > own[:, None]).sum(1) + 1,
            "brier": brier / 2 if classes == 2 else brier,
        }
    return found


class Sweep:
    """Writes cells as they are added. `labels` is an array, or a count for data without labels."""

    def __init__(
        self, folder, labels, *, columns=None, task="classification", classes=None, block=4096, ids=None
    ):
        self.folder, self.task, self.block = Folder(str(folder)), task, block
        self.labelled = not isinstance(labels, int)
        self.sample_sets, self.frames, self.conditions = {}, {}, []
        self.samples = self.sample_set(labels, columns=columns, ids=ids)
        self.classes = classes
        if classes is None and self.labelled and task == "classification":
            self.classes = max(2, int(np.max(labels)) + 1)

    def sample_set(self, labels, *, columns=None, ids=None):
        """Store samples and return their key, which `add(samples=...)` takes for an unpaired shift."""
        size = labels if isinstance(labels, int) else len(labels)
        prefix = f"set{len(self.frames)}-" if self.frames else "s"
        names = prefix + pl.int_range(size, eager=True).cast(pl.String) if ids is None else pl.Series(ids)
        label = pl.Series([None] * size if isinstance(labels, int) else labels)
        label = label.cast(outcomes.schema(self.task)["label"])
        frame = pl.DataFrame({"sample_id": names, "label": label, "_digest": names, **(columns or {})})
        key = keys.key("s", len(self.frames))
        sizes = [min(self.block, size - start) for start in range(0, size, self.block)]
        blocks = tuple(Block(key=keys.key("b", key, i), size=size) for i, size in enumerate(sizes))
        self.sample_sets[key], self.frames[key] = SampleSet(blocks=blocks), frame
        self.folder.put_samples(key, frame)
        return key

    def clean(self, model="net", **given):
        return self.add(CLEAN, CLEAN, model=model, kind=None, **given)

    def attack(self, assessor, level, algorithm="torchattacks.PGD", **given):
        """A checked Linf attack with a fixed budget, unless `given` says otherwise."""
        usual = {"kind": Kind.BUDGET, "norm": "Linf", "checked": True, "summary": f"the attack {algorithm}"}
        levels = Levels("eps, the budget", (), low=0)
        return self.add(assessor, algorithm, level, **(usual | {"levels": levels} | given))

    def minimum_norm(self, assessor, ladder, distance, algorithm="foolbox.L2DeepFoolAttack", **given):
        """A minimum-norm attack that broke each sample at `distance`; infinity where it found no error."""
        broken = np.isfinite(distance)
        usual = {"kind": Kind.MINIMUM, "norm": "L2", "shortcuts": "threshold", "key": keys.key("c", assessor)}
        found = {"correct": ~broken, "distance": np.where(broken, distance, 0)}
        return [self.attack(assessor, level, algorithm, **(usual | found | given)) for level in ladder]

    def screening(self, assessor, algorithm, level, model="net", **given):
        clean = next(c for c in self.conditions if c.model == model and c.kind is None)
        fields = {"assessor": assessor, "algorithm": algorithm, "level": level, "kind": Kind.SCREENING}
        self.conditions.append(clean.model_copy(update=fields | {"summary": algorithm} | given))
        return self.conditions[-1]

    def add(self, assessor, algorithm, level=None, *, model="net", pictures=None, **given):
        """One condition. `given` holds fields of `Condition` and outcomes.

        Outcomes are `logits`, `correct`, or any columns of a cell, as arrays or one value for all; own
        metrics are `**{"metric.NAME": values}`. `status` and `how` may be {row: word}. With `repeats`, draws
        follow each other. `pictures` is (clean, perturbed), the inputs of the first few samples.
        """
        fields = {name: given.pop(name) for name in list(given) if name in Condition.model_fields}
        usual = {
            "key": keys.key("c", assessor, algorithm, level),
            "samples": self.samples,
            "kind": Kind.TRANSFORM,
            "levels": None if level is None else Levels("strength", (), low=0),
            "summary": algorithm.rpartition(".")[2].replace("_", " "),
            "label_note": "the content stays the same",
        }
        if pictures is not None:
            usual["examples"] = name = keys.key("e", model, assessor, algorithm, level)
            ids = self.frames[self.samples]["sample_id"][: len(pictures[0])].to_list()
            self.folder.put_examples(name, Examples(ids, ids, *pictures))
        condition = Condition(
            model=model, assessor=assessor, algorithm=algorithm, level=level, **(usual | fields)
        )
        self._write(condition, self._outcomes(condition, given))
        self.conditions.append(condition)
        return condition

    def finish(self, **given):
        """Write the manifest and open the run. `given` holds fields of `Questions` and of `Manifest`."""
        asked = {name: given.pop(name) for name in list(given) if name in Questions.model_fields}
        names = dict.fromkeys(condition.model for condition in self.conditions)
        usual = {
            "id": keys.key("r", self.folder.location),
            "name": "synthetic",
            "state": "complete",
            "started": "2026-01-01T00:00:00+00:00",
            "updated": "2026-01-01T00:01:00+00:00",
            "task": self.task,
            "labelled": self.labelled,
            "questions": Questions(**asked),
            "models": [
                ModelRecord(
                    name=name, key=keys.key("m", name), source=f"nets.py:{name}", classes=self.classes
                )
                for name in names
            ],
            "sample_sets": self.sample_sets,
            "conditions": self.conditions,
        }
        self.folder.put_manifest(Manifest(**(usual | given)))
        return StoredRun.open(self.folder.location)

    def _outcomes(self, condition, given):
        samples = pl.concat([self.frames[condition.samples].select("sample_id", "label")] * condition.repeats)
        size, labels = len(samples), samples["label"].to_numpy() if self.labelled else None
        if "logits" in given:
            given = from_logits(given.pop("logits"), labels) | given
        if "correct" in given and "prediction" not in given and self.task == "classification":
            given["prediction"] = np.where(given["correct"], labels, (labels + 1) % self.classes)
        if "prediction" in given and self.labelled:
            if self.task == "regression":
                given.setdefault("loss", np.abs(given["prediction"] - labels))
            else:
                given.setdefault("correct", np.asarray(given["prediction"]) == labels)
        if condition.kind in (Kind.TRANSFORM, Kind.SHIFT):
            given.setdefault("changed", True)
        for name, usual in (("status", "ok"), ("how", "direct")):
            if isinstance(given.get(name), dict):
                given[name] = [given[name].get(row, usual) for row in range(size)]
        given["repeat"] = np.arange(size) // (size // condition.repeats)
        frame = samples.with_columns(
            pl.lit(value).alias(name) if np.isscalar(value) else pl.Series(name, value)
            for name, value in given.items()
        )
        ok = pl.col("status") == "ok"
        return outcomes.complete(frame, self.task).with_columns(
            pl.when(ok).then(pl.col(*ANSWERS, r"^metric\..*$")),
            correct=pl.when(ok | pl.col("correct").is_null()).then("correct").otherwise(False),
            detail=pl.when(~ok).then(pl.col("detail").fill_null("a made-up failure")),
        )

    def _write(self, condition, frame):
        samples, start = self.sample_sets[condition.samples], 0
        for block in samples.blocks:
            draws = [frame.slice(r * samples.size + start, block.size) for r in range(condition.repeats)]
            name = cell_name(keys.key("m", condition.model), condition.key, block.key)
            self.folder.put_cell(name, pl.concat(draws))
            start += block.size


def example_run(folder, size=300, classes=4, class_names=None, **given):
    """Two models under an attack and two corruptions, with slices, failures, pictures and requirements."""
    rng = np.random.default_rng(0)
    labels = rng.permutation(np.arange(size) % classes)
    columns = {"camera": rng.choice(["front", "rear"], size), "hour": rng.integers(0, 24, size)}
    sweep = Sweep(folder, labels, columns=columns, classes=classes)
    noise, right = rng.normal(size=(size, classes)), np.eye(classes)[labels]
    images = rng.random((4, 3, 16, 16), dtype=np.float32)
    for model, fragility in (("plain", 1.0), ("hardened", 0.3)):
        sweep.clean(model, logits=noise + 4 * right)
        for step in (1, 2, 4):
            pictures = images, np.clip(images + np.sign(images - 0.5) * step / 255, 0, 1)
            logits = noise + (4 - fragility * step) * right
            sweep.attack(
                "pgd", step / 255, model=model, logits=logits, distance=step / 255, pictures=pictures
            )
        for name, harm in (("fog", 0.2), ("snow", 0.8)):
            for severity in (1.0, 2.0, 3.0):
                sweep.add(
                    "weather",
                    f"imagecorruptions.{name}",
                    severity,
                    model=model,
                    levels=Levels("severity", (1.0, 2.0, 3.0), low=1, high=5, whole=True),
                    logits=noise + (4 - fragility * harm * severity) * right,
                    status={5: "perturbation_failed"} if name == "snow" else {},
                    pictures=(images, images * np.float32(1 - severity / 5)),
                )
    usual = {
        "class_names": class_names or [f"class {i}" for i in range(classes)],
        "slices": ["label", "camera", {"night": "hour >= 20"}],
        "requirements": [
            {"assessor": "weather", "level": 3, "max_drop": 0.1, "slice": "camera"},
            {"assessor": "pgd", "level": 2 / 255, "min_value": 0.85},
        ],
    }
    return sweep.finish(**(usual | given))
