"""The typed spec. Field names are the keys of the YAML file."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from rsweep import catalog
from rsweep.catalog import Algorithm, Level, Modality, Norm
from rsweep.catalog.metrics import Direction, Task

Shortcuts = bool | Literal["bisect"]
IntervalMethod = Literal["wilson", "clopper_pearson"]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, arbitrary_types_allowed=True)


class ModelSpec(Section):
    source: Any  # "timm:NAME", "torchvision:NAME", "hf:NAME", "file.py:name", "pkg.mod:name", a file, or live
    args: dict[str, Any] = {}
    weights: str | None = None
    mean: list[float] | None = None
    std: list[float] | None = None
    input_size: tuple[int, int] | None = None  # height, width; one number means a square
    resize: int | None = None  # the shorter side before the centre crop; default: just enough for the crop
    interpolation: Literal["nearest", "bilinear", "bicubic", "lanczos"] | None = None
    channels: Literal[1, 3] | None = None
    class_names: list[str] | None = None
    outputs: Literal["auto", "logits", "probabilities"] = "auto"
    trained_with: list[str] = []
    allow_pickle: bool = False
    on_chance_accuracy: Literal["stop", "warn"] = "warn"


class LabelsSpec(Section):
    source: Any  # a table, the word "directory", or a live array
    id_column: str | None = None
    column: str | None = None
    encoding: Literal["index", "one_hot", "argmax"] | None = None
    id_strategy: Literal["auto", "relative_path", "stem"] = "auto"


class DataSpec(Section):
    source: Any  # a path, a URI or a live object
    labels: LabelsSpec | None = None
    limit: int | None = Field(None, ge=1)
    input: str | list[str] | dict[str, str | list[str]] | None = None  # a mapping names several inputs
    label: str | None = None
    id: str | None = None
    modality: Modality | dict[str, Modality] | None = None
    first_label: int | None = None  # 1 where the labels count from 1
    bounds: tuple[float, float] | None = None  # the range of a float array that is not in [0, 1]
    layout: Literal["NHWC", "NCHW"] | None = None
    block_size: int | None = Field(None, ge=1)
    batch_size: int | None = Field(None, ge=1)


class Step(Section):
    """A further transform, applied to the result of the one before."""

    algorithm: str
    levels: list[Level] = [None]  # one for all, or one for each level of the assessor
    constructor: dict[str, Any] = {}


class Runtime(Section):
    batch_size: int | None = Field(None, ge=1)
    show_progress: bool = True
    progress_desc: str | None = None
    sample_names: list[str] | None = None
    show_sample_names: bool = False
    input_metadata: dict[str, Any] | None = None
    ci_method: IntervalMethod | None = None
    ci_level: float | None = Field(None, gt=0, lt=1)


class Visualiser(Section):
    target: str  # `_target_` in YAML: a built-in's bare name, or "file.py:function"
    constructor: dict[str, Any] = {}
    call: dict[str, Any] = {}


class Assessor(Section):
    algorithm: list[str]  # full names; the path in "file.py:function" is absolute
    levels: list[Level] = [None]  # `eps`, `severity` or `level` in YAML: distinct, mildest first
    constructor: dict[str, Any] = {}  # without the level; text such as "eps/4" stays until a level is known
    call: dict[str, Any] = {}
    shortcuts: Shortcuts | None = None  # None: as the spec says
    label_preserving: str | None = None
    norm: Norm | None = None  # marks a user's function as an attack; else overrides the catalog's
    target: int | str | list[int | str] | None = None  # a class, one for each sample, random, least_likely
    worst_case_only: bool = False  # the attacks run in turn on survivors, and give one row between them
    backend: Literal["batched", "library"] = "batched"
    repeats: int = Field(1, ge=1)
    then: list[Step] = []
    input: str | None = None  # which of several inputs is perturbed
    data: DataSpec | None = None  # for `algorithm: stored`; its source may hold {level}
    runtime: Runtime = Runtime()
    visualisers: list[Visualiser] | None = None  # None: the default for the kind

    def rows(self) -> list[Algorithm]:
        """The catalog's row for each algorithm."""
        return [catalog.find(name, self.norm) for name in self.algorithm]


class OwnMetric(Section):
    """The user's `function(prediction, label, sample)`, which scores one sample while the sweep runs."""

    name: str
    source: Any  # "file.py:function" or a live callable
    direction: Direction


class Requirement(Section):
    assessor: str  # or "worst_case"
    level: Level = None  # None: every level of the assessor
    algorithm: str | None = None  # None: every algorithm of the assessor
    model: str | None = None  # None: every model
    metric: str | None = None  # None: the first of `metrics`
    max_drop: float | None = None
    min_retention: float | None = None
    min_value: float | None = None
    max_value: float | None = None
    slice: str | list[str] | None = None  # a column, columns crossed, or the name of a slice expression
    decide_on: Literal["interval", "estimate"] | None = None  # None: as the spec says
    search: bool | Literal["full"] | None = None  # None: as the spec says


class Interval(Section):
    method: IntervalMethod = "wilson"
    level: float = Field(0.95, gt=0, lt=1)


class Baseline(Section):
    """What mCE is measured against: AlexNet's published errors unless a model or a run is named."""

    model: str | None = None
    run: str | None = None


class Questions(Section):
    """What is asked of the outcomes. `report` and `check` can change all of it without inference."""

    slices: list[str | list[str] | dict[str, str]] = []
    metrics: list[str | OwnMetric] = []  # built-in names are canonical; empty: the task's defaults
    requirements: list[Requirement] = []
    ci: Interval = Interval()
    decide_on: Literal["interval", "estimate"] = "interval"
    failure_policy: Literal["wrong", "exclude", "abort"] = "wrong"
    abstain_below: float | None = Field(None, ge=0, le=1)
    confident_above: float = Field(0.9, ge=0, le=1)
    cluster_by: str | None = None
    mce_baseline: Baseline = Baseline()


class Resources(Section):
    gpus_per_task: float | None = Field(None, ge=0)  # None: 1 where there are GPUs, else 0
    cpus_per_task: int | None = Field(None, ge=1)
    shard_timeout: float = Field(6 * 3600, gt=0)  # seconds
    retries: int = Field(3, ge=0)


class Tracking(Section):
    uri: str | None = None  # None: MLFLOW_TRACKING_URI, else local SQLite
    experiment: str | None = None
    artifact_root: str | None = None


class Spec(Questions):
    """A whole sweep."""

    name: str = "sweep"
    seed: int = 0
    task: Task | None = None  # None: told from the labels, the metrics and the model
    models: dict[str, ModelSpec]  # `model:` in YAML gives one, named after its source
    data: DataSpec
    robustness: dict[str, Assessor] = {}
    shortcuts: Shortcuts = True
    checks: bool = True  # the attack checks after the sweep; without them no attack requirement is satisfied
    search: bool | Literal["full"] = False
    search_margin: float = Field(0.15, gt=0)  # this far past the limit, a search gives up
    resources: Resources = Resources()
    tracking: Tracking | None = Tracking()  # `false` in YAML gives None

    def where(self, *key: str | int) -> str:
        """How an error names a key: `sweep.yaml:14: robustness.pgd.algorithm`."""
        return ".".join(map(str, key))
