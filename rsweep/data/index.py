"""From a data spec to a shuffled index of samples."""

import fnmatch
import hashlib
import os
from dataclasses import replace

import numpy as np
import polars as pl

from rsweep import storage
from rsweep.data import records
from rsweep.data.archives import array_source
from rsweep.data.columns import table_source
from rsweep.data.encoding import extension
from rsweep.data.folders import FILE_KINDS, folder_source, list_files
from rsweep.data.labels import by_folder, with_labels
from rsweep.data.live import live_source
from rsweep.data.slices import with_built_in_slices
from rsweep.data.source import Source
from rsweep.data.tables import PARQUET, read_parquet, read_table, wanted_columns
from rsweep.data.types import Dataset
from rsweep.errors import DataError, some
from rsweep.spec.types import DataSpec


def index_data(spec: DataSpec, seed: int) -> Dataset:
    """Index a source: its samples in a seeded order, cut to the limit, each with a digest of its content."""
    return shuffled(open_source(spec), seed, spec.limit)


def open_source(spec: DataSpec) -> Source:
    is_location = isinstance(spec.source, str | os.PathLike)
    source = _stored_source(storage.resolve(spec.source), spec) if is_location else live_source(spec)
    if source.samples.is_empty():
        raise DataError(f"{source.name} holds no samples.")
    if source.named:
        _check_ids(source)
    source = with_labels(source, spec)
    return replace(source, samples=source.samples.with_columns(_row=pl.int_range(pl.len(), dtype=pl.Int64)))


def shuffled(source: Source, seed: int, limit: int | None) -> Dataset:
    samples = source.samples
    reader, index = source.reader.examine(samples[shuffle(samples["sample_id"], seed)[:limit]])
    dataset = Dataset(
        index=index.select("sample_id", "label", pl.exclude("sample_id", "label")),
        reader=reader,
        modality=source.modality,
        total=samples.height,
        named=source.named,
        profile=source.profile,
        limit=limit,
        source_labels=samples.select("sample_id", "label"),
        label_names=source.label_names,
    )
    return with_built_in_slices(dataset, samples)


def shuffle(ids: pl.Series, seed: int) -> np.ndarray:
    """Positions sorted by a hash of seed and id, so that no sample's place depends on the others."""
    prefix, keys = f"{seed}:".encode(), bytearray()
    for start in range(0, len(ids), 50_000):
        names = ids.slice(start, 50_000).cast(pl.Binary).to_list()
        keys += b"".join([hashlib.blake2s(prefix + name).digest()[:8] for name in names])
    return np.argsort(np.frombuffer(keys, ">u8").astype(np.uint64), kind="stable")


def _stored_source(location: str, spec: DataSpec) -> Source:
    if storage.is_folder(location):
        files = list_files(location)
        parts = files.filter(pl.col("extension").is_in(PARQUET))["path"]
        if len(parts) and (spec.input or not files["extension"].is_in(_sample_extensions()).any()):
            return table_source(read_parquet(location, parts.to_list()), spec)
        return folder_source(location, files, spec, by_folder(spec))
    root, _, name = location.rpartition("/")
    if "*" in name and storage.is_folder(root) and not storage.is_file(location):
        files = list_files(root)
        wanted = [path for path in files["path"] if "/" not in path and fnmatch.fnmatchcase(path, name)]
        if not wanted:
            raise DataError(f"{root}: no file matches {name}. Check data.source.")
        return folder_source(root, files.filter(pl.col("path").is_in(wanted)), spec, by_folder=False)
    if not storage.is_file(location):
        raise DataError(f"{location}: there is no such file or folder. Check data.source.")
    ending = extension(location)
    if ending in ("npy", "npz"):
        return array_source(location, spec)
    if ending in records.FASTA:
        return records.fasta_source(location, spec)
    if ending in records.SDF:
        return records.sdf_source(location, spec)
    if ending in _sample_extensions():
        return folder_source(
            root, pl.DataFrame({"path": [name], "extension": [ending]}), spec, by_folder=False
        )
    return table_source(read_table(location, wanted_columns(spec)), spec)


def _sample_extensions() -> frozenset[str]:
    return FILE_KINDS["image"] | FILE_KINDS["structure"] | FILE_KINDS["alignment"]


def _check_ids(source: Source) -> None:
    ids = source.samples["sample_id"]
    if ids.has_nulls():
        raise DataError(
            f"{source.name}: these samples, counted from 1, have no id: {some(ids.is_null().arg_true() + 1)}."
        )
    if ids.n_unique() < len(ids):
        repeated = ids.filter(ids.is_duplicated()).unique(maintain_order=True)
        raise DataError(
            f"{source.name}: these ids belong to more than one sample: {some(repeated)}. "
            "Remove the repeats, or "
            "set data.id to a column that tells them apart."
        )
