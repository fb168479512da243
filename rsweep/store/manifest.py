"""What one sweep consists of. Only the cells that it names are ever counted."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from rsweep.catalog import Kind, Level, Levels, Norm
from rsweep.catalog.metrics import Task
from rsweep.spec.types import Interval, Questions, Tracking, Visualiser
from rsweep.store.keys import FORMAT

CLEAN = "clean"
WORST_CASE = "worst_case"


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, ser_json_inf_nan="strings")


class Block(Record):
    key: str
    size: int


class SampleSet(Record):
    """Samples in their stored order, cut into blocks."""

    blocks: tuple[Block, ...]

    @property
    def size(self) -> int:
        return sum(block.size for block in self.blocks)


class ModelRecord(Record):
    name: str
    key: str
    source: str
    classes: int | None = None


class Condition(Record):
    """One model under one algorithm at one level. Its cells are one file for each block of its samples."""

    model: str  # the name
    assessor: str  # CLEAN for the clean pass
    algorithm: str  # CLEAN for the clean pass; "a+b" for attacks that share a row, "a>b" for a chain
    level: Level = None
    key: str  # shared by the levels of a minimum-norm attack; a screening change has the clean pass's
    samples: str  # a key of `Manifest.sample_sets`; not the clean pass's for an unpaired stored shift
    kind: Kind | None = None  # None for the clean pass
    norm: Norm | None = None
    # "survivors" and "bisect" stop at the first wrong point; "threshold" is a minimum-norm attack.
    shortcuts: Literal["off", "survivors", "bisect", "threshold"] = "off"
    targeted: bool = False
    repeats: int = 1
    settings: dict[str, Any] = {}  # the constructor arguments as they were used
    levels: Levels | None = None  # what the level means, and which are milder
    summary: str = ""  # the perturbation in plain words
    label_note: str = ""  # the user's reason, else the catalog's reason or caveat
    preserves_label: bool = True  # if not, the result is sensitivity and never called robustness
    seen_in_training: bool = False
    ci: Interval | None = None  # the assessor's own setting
    looks: int = 1  # a search may look this many times, so each look gets this share of the error rate
    checked: bool = False  # for an attack: the checks after the sweep ran
    examples: str | None = None  # the name of its kept examples


class Finding(Record):
    """Something that a check noticed."""

    model: str
    assessor: str | None = None  # None: it concerns the model, and so all its attacks
    algorithm: str | None = None
    check: str  # a stable name, such as "zero_gradients"
    message: str  # what was seen, the likely cause and what to do
    suspect: bool = False  # the attacks concerned may be too weak, so they cannot satisfy a requirement


class Search(Record):
    """How the search for one requirement, model and algorithm ended."""

    requirement: int  # its position in the spec that was run
    model: str
    assessor: str
    algorithm: str
    looked_at: tuple[Level, ...]
    ending: Literal["holds", "lowered", "far_over", "none_holds", "full"]


class SetAside(Record):
    """A shard that kept failing."""

    what: str
    error: str
    traceback: str = ""


class Effort(Record):
    """What the latest `run` cost."""

    seconds: float = 0.0
    workers: int = 0
    busy: float = 0.0  # the share of the workers' time that went into shards
    cells_computed: int = 0
    cells_reused: int = 0
    outcomes: int = 0  # newly computed
    forward_passes: int = 0  # of one sample through the network
    backward_passes: int = 0
    peak_worker_bytes: int = 0


class Manifest(Record):
    format: int = FORMAT
    id: str  # stays the same when the run is resumed or extended
    name: str
    seed: int = 0
    state: Literal["running", "complete", "incomplete", "stopped"] = "running"
    started: str = ""  # ISO 8601, UTC
    updated: str = ""
    task: Task = "classification"
    modality: str = "image"  # "image+text" for several inputs
    labelled: bool = True
    class_names: tuple[str, ...] | None = None
    spec: dict[str, Any] = {}  # for people and provenance, with secrets taken out; never executed
    questions: Questions = Questions()
    tracking: Tracking | None = None
    visualisers: dict[str, list[Visualiser]] = {}  # by assessor, with their defaults filled in
    models: tuple[ModelRecord, ...]
    sample_sets: dict[str, SampleSet]
    conditions: tuple[Condition, ...]  # each model's clean pass first, then ladders, mildest level first
    findings: tuple[Finding, ...] = ()
    searches: tuple[Search, ...] = ()
    set_aside: tuple[SetAside, ...] = ()
    effort: Effort = Effort()
    versions: dict[str, str] = {}
    hardware: dict[str, str] = {}

    def clean(self, model: str) -> Condition:
        return next(c for c in self.conditions if c.model == model and c.kind is None)

    def model(self, name: str) -> ModelRecord:
        return next(record for record in self.models if record.name == name)
