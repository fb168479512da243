"""The typed spec. Field names are the keys of the YAML file."""

import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    PlainSerializer,
    PrivateAttr,
    ValidationInfo,
    field_validator,
    model_validator,
)

from rsweep import catalog
from rsweep.catalog import Algorithm, Level, Modality, Norm
from rsweep.catalog.metrics import Direction, Task
from rsweep.spec.places import Places
from rsweep.spec.values import Number, Whole, as_choice

Shortcuts = bool | Literal["bisect"]
IntervalMethod = Literal["wilson", "clopper_pearson"]

RESERVED = ("clean", "worst_case")  # the assessors of rsweep's own rows


def live_name(value: object) -> str:
    """What stands for a live object in JSON."""
    return f"<live {type(value).__module__}.{type(value).__qualname__}>".replace("builtins.", "")


Source = Annotated[
    Any, PlainSerializer(lambda s: s if isinstance(s, str) else live_name(s), when_used="json")
]
Count = Annotated[Whole, Field(ge=1)]


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        arbitrary_types_allowed=True,
        coerce_numbers_to_str=True,
        ser_json_inf_nan="constants",
    )

    @field_validator("*", mode="before")
    @classmethod
    def _in_any_case(cls, value: Any, info: ValidationInfo) -> Any:
        return as_choice(value, cls.model_fields[info.field_name or ""].annotation)


class ModelSpec(Section):
    source: (
        Source  # "timm:NAME", "torchvision:NAME", "hf:NAME", "file.py:name", "pkg.mod:name", a file, or live
    )
    args: dict[str, Any] = {}
    weights: str | None = None
    mean: list[Number] | None = Field(default=None, min_length=1)
    std: list[Annotated[Number, Field(gt=0)]] | None = Field(default=None, min_length=1)
    input_size: tuple[Count, Count] | None = None  # height, width; one number means a square
    resize: Count | None = None  # the shorter side before the centre crop; default: just enough for the crop
    interpolation: Literal["nearest", "bilinear", "bicubic", "lanczos"] | None = None
    channels: Literal[1, 3] | None = None
    class_names: list[str] | None = None
    outputs: Literal["auto", "logits", "probabilities"] = "auto"
    trained_with: list[str] = []
    allow_pickle: bool = False
    on_chance_accuracy: Literal["stop", "warn"] = "warn"

    @field_validator("input_size", mode="before")
    @classmethod
    def _two_sides(cls, size: Any) -> Any:
        sides = re.split(r"\s*[x×]\s*", size) if isinstance(size, str) else size
        sides = sides if sides is None or isinstance(sides, list | tuple) else [sides]
        if sides is not None and len(sides) not in (1, 2):
            raise ValueError("needs [height, width], or one number for a square.")
        return sides and (sides[0], sides[-1])

    @field_validator("class_names", mode="before")
    @classmethod
    def _names_as_text(cls, names: Any) -> Any:
        return (
            [str(name) if isinstance(name, bool) else name for name in names]
            if type(names) is list
            else names
        )

    @model_validator(mode="after")
    def _one_mean_for_each_std(self) -> Self:
        if self.mean and self.std and len({len(self.mean), len(self.std)} - {1}) > 1:
            raise ValueError(
                f"mean has {len(self.mean)} values and std {len(self.std)}. Give one per channel."
            )
        return self


class LabelsSpec(Section):
    source: Source  # a table, the word "directory", or a live array
    id_column: str | None = None
    column: str | None = None
    encoding: Literal["index", "one_hot", "argmax"] | None = None
    id_strategy: Literal["auto", "relative_path", "stem"] = "auto"


class DataSpec(Section):
    source: Source  # a path, a URI or a live object
    labels: LabelsSpec | None = None
    limit: Count | None = None
    input: str | list[str] | dict[str, str | list[str]] | None = None  # a mapping names several inputs
    label: str | None = None
    id: str | None = None
    modality: Modality | dict[str, Modality] | None = None
    first_label: Whole | None = None  # 1 where the labels count from 1
    bounds: tuple[Number, Number] | None = None  # the range of a float array that is not in [0, 1]
    layout: Literal["NHWC", "NCHW"] | None = None
    block_size: Count | None = None
    batch_size: Count | None = None

    @field_validator("bounds", mode="wrap")
    @classmethod
    def _low_then_high(cls, given: Any, read: Callable[[Any], Any]) -> Any:
        is_pair = isinstance(given, list | tuple) and len(given) == 2
        if given is not None and not (is_pair and (bounds := read(given))[0] < bounds[1]):
            raise ValueError("needs [lowest, highest], such as [0, 255].")
        return read(given)

    @field_validator("modality", mode="before")
    @classmethod
    def _each_in_any_case(cls, given: Any) -> Any:
        return {k: as_choice(v, Modality) for k, v in given.items()} if isinstance(given, dict) else given


class Step(Section):
    """A further transform, applied to the result of the one before."""

    algorithm: str
    levels: list[Level] = [None]  # one for all, or one for each level of the assessor
    constructor: dict[str, Any] = {}


class Runtime(Section):
    batch_size: Count | None = None
    show_progress: bool = True
    progress_desc: str | None = None
    sample_names: list[str] | None = None
    show_sample_names: bool = False
    input_metadata: dict[str, Any] | None = None
    ci_method: IntervalMethod | None = None
    ci_level: Number | None = Field(default=None, gt=0, lt=1)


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
    repeats: Count = 1
    then: list[Step] = []
    input: str | None = None  # which of several inputs is perturbed
    data: DataSpec | None = None  # for `algorithm: stored`; its source may hold {level}
    runtime: Runtime = Runtime()
    visualisers: list[Visualiser] | None = None  # None: the default for the kind

    @field_validator("label_preserving", mode="before")
    @classmethod
    def _a_reason(cls, reason: Any) -> Any:
        if reason is not None and str(reason).strip().lower() in ("", "true", "false", "yes", "no"):
            raise ValueError(
                "needs the reason in words, which the claim will quote. Without one, leave it out."
            )
        return reason

    @field_validator("target", mode="before")
    @classmethod
    def _a_class(cls, target: Any) -> Any:
        classes = target if isinstance(target, list | tuple) else [target]
        if not classes or any(isinstance(one, bool) or (isinstance(one, int) and one < 0) for one in classes):
            raise ValueError("needs a class, a list with one for each sample, random or least_likely.")
        return target

    def rows(self) -> list[Algorithm]:
        """The catalog's row for each algorithm."""
        return [catalog.find(name, self.norm) for name in self.algorithm]


class OwnMetric(Section):
    """The user's `function(prediction, label, sample)`, which scores one sample while the sweep runs."""

    name: str
    source: Source  # "file.py:function" or a live callable
    direction: Direction


class Requirement(Section):
    assessor: str  # or "worst_case", or "clean"
    level: Level = None  # None: every level of the assessor
    algorithm: str | None = None  # None: every algorithm of the assessor
    model: str | None = None  # None: every model
    metric: str | None = None  # None: the first of `metrics`
    max_drop: Number | None = None
    min_retention: Number | None = None
    min_value: Number | None = None
    max_value: Number | None = None
    slice: str | list[str] | None = None  # a column, columns crossed, or the name of a slice expression
    decide_on: Literal["interval", "estimate"] | None = None  # None: as the spec says
    search: bool | Literal["full"] | None = None  # None: as the spec says


class Interval(Section):
    method: IntervalMethod = "wilson"
    level: Number = Field(default=0.95, gt=0, lt=1)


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
    abstain_below: Number | None = Field(default=None, ge=0, le=1)
    confident_above: Number = Field(default=0.9, ge=0, le=1)
    cluster_by: str | None = None
    mce_baseline: Baseline = Baseline()


class Resources(Section):
    gpus_per_task: Number | None = Field(default=None, ge=0)  # None: 1 where there are GPUs, else 0
    cpus_per_task: Count | None = None
    shard_timeout: Number = Field(default=6 * 3600, gt=0)  # seconds
    retries: Whole = Field(default=3, ge=0)


class Tracking(Section):
    uri: str | None = None  # None: MLFLOW_TRACKING_URI, else local SQLite
    experiment: str | None = None
    artifact_root: str | None = None


class Spec(Questions):
    """A whole sweep. It takes the keys of the YAML file, in the short or the long form."""

    name: str = "sweep"
    seed: Whole = Field(default=0, ge=0, lt=2**63)
    task: Task | None = None  # None: told from the labels, the metrics and the model
    models: dict[str, ModelSpec]  # `model:` in YAML gives one, named after its source
    data: DataSpec
    robustness: dict[str, Assessor] = {}
    shortcuts: Shortcuts = True
    checks: bool = True  # the attack checks after the sweep; without them no attack requirement is satisfied
    search: bool | Literal["full"] = False
    search_margin: Number = Field(default=0.15, gt=0)  # this far past the limit, a search gives up
    resources: Resources = Resources()
    tracking: Tracking | None = Tracking()  # `false` in YAML gives None

    _places: Places = PrivateAttr(default_factory=Places)

    if TYPE_CHECKING:

        def __init__(self, **keys: Any) -> None: ...

    @model_validator(mode="wrap")
    @classmethod
    def _from_any_form(cls, given: Any, make: Callable[[Any], "Spec"]) -> "Spec":
        from rsweep.spec.build import Written, build  # it needs the classes above

        if isinstance(given, Spec):
            return given
        return build(given if isinstance(given, Written) else Written(given, Places()), make)

    def where(self, *key: str | int) -> str:
        """How an error names a key: `sweep.yaml:14: robustness.pgd.algorithm`."""
        return self._places.where(key)

    def questions(self) -> Questions:
        """The part that a stored run keeps open to change."""
        return Questions(**{name: getattr(self, name) for name in Questions.model_fields})
