"""A folder of samples, one in each file, perhaps sorted into a folder for each class."""

import logging
import os
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from rsweep import storage
from rsweep.catalog import Modality
from rsweep.data import pixels
from rsweep.data.blobs import Blobs, Files
from rsweep.data.readers import ImageReader, TextFileReader
from rsweep.data.source import Input, Source
from rsweep.errors import DataError, some
from rsweep.spec.types import DataSpec

FILE_KINDS: dict[Modality, frozenset[str]] = {
    "image": pixels.EXTENSIONS,
    "structure": frozenset({"pdb", "ent"}),
    "alignment": frozenset({"a3m"}),
    "text": frozenset({"txt"}),
}
_NOTES = frozenset(
    {"txt", "md", "json", "jsonl", "csv", "tsv", "xlsx", "xml", "yaml", "yml", "py", "parquet"}
)
_JUNK = frozenset(
    {"__macosx", "thumbs.db", "desktop.ini", "@eadir", "__pycache__", "$recycle.bin", "_success"}
)
_SPLITS = frozenset({"train", "training", "test", "testing", "val", "valid", "validation", "dev"})


def list_files(root: str) -> pl.DataFrame:
    """The sorted `path` and the `extension` of each file below a folder, without what systems leave there."""
    if storage.is_uri(root):
        paths = [entry.path for entry in storage.walk(root) if not any(map(_is_junk, entry.path.split("/")))]
    else:
        paths = list(_walk(root, "", ()))
    try:
        files = pl.DataFrame({"path": pl.Series(paths, dtype=pl.String)}).sort("path")
    except (UnicodeError, TypeError, ValueError) as error:
        odd = [ascii(path) for path in paths if not path.isprintable()]
        raise DataError(f"{root}: these file names are not UTF-8: {some(odd)}. Rename them.") from error
    return files.with_columns(extension=extensions(pl.col("path")))


def extensions(paths: pl.Expr) -> pl.Expr:
    return paths.str.extract(r"\.([^./]+)$").str.to_lowercase().fill_null("")


def file_reader(blobs: Blobs, modality: Modality, key: str = "", live: bool = False) -> Input:
    kind = ImageReader if modality == "image" else TextFileReader
    return kind(blobs, key, blobs.locations if live else ())


def folder_source(root: str, files: pl.DataFrame, spec: DataSpec, by_folder: bool) -> Source:
    """`by_folder`: the labels are the names of the folders, if there are any."""
    modality = _modality(root, files, spec)
    ours = pl.col("extension").is_in(FILE_KINDS[modality])
    known = _NOTES.union(*FILE_KINDS.values(), [""])
    if len(strange := files.filter(~pl.col("extension").is_in(known))["path"]):
        logging.getLogger("rsweep").warning(
            "%s: left out as not %s files: %s.", root, modality, some(strange)
        )
    samples = files.filter(ours).select(sample_id="path", _path="path")
    if by_folder:
        samples = _with_folder_labels(root, samples, required=spec.labels is not None)
    reader = file_reader(Files(root, "_path", (root,)), modality)
    return Source(root, samples, reader, modality, named=True, root=root)


def _modality(root: str, files: pl.DataFrame, spec: DataSpec) -> Modality:
    present = set(files["extension"].unique())
    found = [modality for modality, endings in FILE_KINDS.items() if endings & present]
    if spec.modality in found:
        return next(modality for modality in found if modality == spec.modality)
    found = [modality for modality in found if modality != "text"]  # a .txt is more often a note
    if len(found) == 1 and spec.modality is None:
        return found[0]
    if len(found) > 1 and spec.modality is None:
        raise DataError(
            f"{root} holds {' and '.join(found)} files. Say which are the samples with data.modality."
        )
    holds = f"It holds {some(files['path'], 3)}." if files.height else "It is empty."
    raise DataError(
        f"{root}: no {spec.modality or 'image, .pdb, .a3m or Parquet'} files are in this folder. {holds} "
        "For a table or an array, data.source names the file itself; for .txt files, set data.modality: text."
    )


def _with_folder_labels(root: str, samples: pl.DataFrame, required: bool) -> pl.DataFrame:
    labelled = samples.with_columns(label=pl.col("sample_id").str.extract(r"^([^/]+)/"))
    loose = labelled.filter(pl.col("label").is_null())["sample_id"]
    if len(loose) == samples.height and not required:
        return samples
    if len(loose):
        raise DataError(
            f"{root}: these samples are in no class folder: {some(loose)}. "
            "Move them, or give data.labels a table."
        )
    if (folders := set(labelled["label"].unique().str.to_lowercase())) <= _SPLITS and folders != {"valid"}:
        raise DataError(
            f"{root}: the folders {some(sorted(folders))} are splits, not classes. "
            "Point data.source at one of them."
        )
    return labelled


def _is_junk(name: str) -> bool:
    return name.startswith(".") or name.lower() in _JUNK


def _walk(folder: str, prefix: str, above: tuple[Path, ...]) -> Iterator[str]:
    """Links are followed, because class folders are often made of them; a loop is not."""
    if (real := Path(folder).resolve()) in above:
        return
    with os.scandir(folder) as entries:
        for entry in entries:
            if _is_junk(entry.name):
                continue
            if entry.is_dir():
                yield from _walk(entry.path, f"{prefix}{entry.name}/", (*above, real))
            else:
                yield prefix + entry.name
