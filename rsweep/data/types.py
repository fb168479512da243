"""What `data` hands to the other rooms."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

import polars as pl

from rsweep.catalog import Modality


@dataclass(frozen=True)
class Framing:
    """How an image is brought to a model's input: resized, then cropped at the centre.

    It matches torchvision's Resize and CenterCrop on PIL images. An image that already has the final size is
    left alone, because a stored, preprocessed copy must not be cropped twice.
    """

    size: tuple[int, int] | None = None  # height, width; None: as stored, and then all must be alike
    resize: int | tuple[int, int] | None = None  # shorter side, or height and width; None: just cover `size`
    interpolation: Literal["nearest", "bilinear", "bicubic", "lanczos"] = "bilinear"
    channels: Literal[1, 3] | None = None  # None: as the data has them
    decoder: Literal["pillow", "opencv", "pillow_draft"] = "pillow"
    crop_rounds_down: bool = False  # as Hugging Face splits an odd margin; torchvision rounds to even


@dataclass(frozen=True)
class Classes:
    """What a model says about its classes. Labels are mapped onto these."""

    count: int | None = None
    names: tuple[str, ...] | None = None
    aliases: Mapping[str, int] = field(default_factory=dict)  # WordNet ids, synonyms


@dataclass(frozen=True)
class ColumnProfile:
    """One input column over the whole table, before any `limit`."""

    spread: float | None  # the standard deviation of a numeric column
    categories: tuple[Any, ...] = ()  # the sorted values of any other


@dataclass(frozen=True)
class Loaded:
    """The inputs of some samples, in the order asked for, without those that could not be read.

    Images are one NumPy array, NCHW, either uint8 or float32 in [0, 1]. Text, DNA, protein, SMILES, PDB text
    and A3M text are a list of strings; table rows are a Polars DataFrame; several inputs are a dict of these.
    """

    inputs: Any
    unreadable: Mapping[int, str]  # position among the rows asked for -> the reason


class Reader(Protocol):
    """Reads samples on any worker. It is pickled with each shard, so it holds locations and no data."""

    @property
    def locations(self) -> tuple[str, ...]:
        """The files and folders that a worker must be able to reach."""

    @property
    def local_files(self) -> tuple[str, ...]:
        """Those of `locations` that hold live data, and so exist on this machine only."""

    def read(self, rows: pl.DataFrame, framing: Framing) -> Loaded: ...


@dataclass(frozen=True)
class Dataset:
    """An index of samples in a seeded order, of which a `limit` is a prefix, and the way to read them.

    `index` has `sample_id` (unique text), `label`, and any slice columns. Columns that start with "_" are
    internal: `_digest` (a hash of the sample's content), `_row` (its position in the source) and whatever the
    reader needs. `label` is as the source has it (null without labels) until `resolve_labels` has made it a
    class index (Int64), a number (Float64) or text.
    """

    index: pl.DataFrame
    reader: Reader
    modality: Modality | Mapping[str, Modality]
    total: int  # samples before the limit
    named: bool  # whether the ids are names that came with the data, not row numbers
    class_names: tuple[str, ...] | None = None  # set by `resolve_labels` where any are known
    profile: Mapping[str, ColumnProfile] = field(default_factory=dict)
    limit: int | None = None
    source_labels: pl.DataFrame | None = None  # `sample_id` and the unresolved `label`, before the limit
    label_names: tuple[str, ...] | None = None  # what the source itself calls its labels 0, 1, 2, ...
