"""FASTA and SDF: files of records, each with a name, a body and some properties."""

import gzip
import re
import shutil
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any, Self

import polars as pl

from rsweep import storage
from rsweep.data import cache, molecules
from rsweep.data.columns import table_source
from rsweep.data.encoding import decode_text, read_text
from rsweep.data.modalities import sequence_modality
from rsweep.data.source import Source, Unreadable, sort_out
from rsweep.data.tables import Table
from rsweep.data.types import Framing, Loaded
from rsweep.errors import DataError, import_extra
from rsweep.spec.types import DataSpec

FASTA = ("fasta", "fa", "fna", "faa", "ffn", "fas", "fsa")
SDF = ("sdf", "sd", "mol")
# A value runs to the next key, because UniProt's have spaces: "OS=Homo sapiens OX=9606".
_PROPERTY = re.compile(r'(?:^|[\s|;,\[])(\w+)=("[^"]*"|[^|;\]]*?)(?=[\s,]+\[?\w+=|\s*[|;\]]|\s*$)')
_FIELD = re.compile(r"^>[^<\n]*<([^>\n]+)>[^\n]*\n(.*?)(?:\n[ \t]*\n|\Z)", re.MULTILINE | re.DOTALL)


def fasta_source(location: str, spec: DataSpec) -> Source:
    before, *records = re.split(r"(?:^|[\r\n])[ \t]*>", read_text(location))
    if not records or any(line.strip() and line[0] not in ";#" for line in before.splitlines()):
        raise DataError(f'{location}: this is not FASTA, where each record starts with ">" and a name.')
    rows = []
    for record in records:
        header, *lines = record.splitlines() or [""]
        properties = {key: value.strip('" ') or None for key, value in _PROPERTY.findall(header)}
        name = re.split(r"\s|[|;,]\w+=", header.strip())[0]
        sequence = "".join(line for line in lines if not line.startswith(";")).strip().removesuffix("*")
        rows.append({"id": name or None, **properties, "sequence": sequence or None})
    table = Table(location, _frame(rows), untyped=True)
    modality = spec.modality or sequence_modality(
        table.frame["sequence"].str.replace_all(r"\s", ""), named=True
    )
    if modality is None:
        raise DataError(
            f"{location}: it is not certain what the sequences are. Set data.modality to dna or protein."
        )
    return table_source(
        table, spec.model_copy(update={"input": spec.input or "sequence", "modality": modality})
    )


@dataclass(frozen=True)
class SdfReader:
    """Reads records by their place in the file: as SMILES, or as mol blocks if they are in 3D."""

    location: str
    blocks: bool
    local_files: tuple[str, ...] = ()

    @property
    def locations(self) -> tuple[str, ...]:
        return (self.location,)

    def examine(self, rows: pl.DataFrame) -> tuple[Self, pl.DataFrame]:
        return self, rows.with_columns(_digest=pl.col("_sum") + ("-3d" if self.blocks else ""))

    def read(self, rows: pl.DataFrame, framing: Framing) -> Loaded:
        results: list[str | Unreadable] = []
        with _on_disk(self.location).open("rb") as file:
            for start, length, expected in rows.select("_start", "_length", "_sum").iter_rows():
                file.seek(start)
                cache.verify(content := file.read(length), expected, self.location)
                block = decode_text(content).replace("\r\n", "\n")
                molecule = molecules.parse(block) if "M  END" in block else None
                if molecule is None:
                    results.append(Unreadable("invalid molecule"))
                else:
                    results.append(block if self.blocks else molecules.smiles(molecule))
        return Loaded(*sort_out(results))


def sdf_source(location: str, spec: DataSpec) -> Source:
    import_extra("rdkit", "chem", "Reading SDF")
    if spec.modality not in (None, "molecule"):
        raise DataError(f"{location} holds molecules, but data.modality is {spec.modality}.")
    rows, places, has_depth = [], [], False
    with _on_disk(location).open("rb") as file:
        for start, block, rest in _sdf_records(file):
            text = decode_text(block)
            fields = {
                key: value.strip() or None
                for key, value in _FIELD.findall(decode_text(rest).replace("\r\n", "\n"))
            }
            rows.append({"name": text.partition("\n")[0].strip() or None, **fields, "_molecule": "C"})
            places.append((start, len(block), cache.digest(block)))
            has_depth = has_depth or _has_depth(text)
    if not rows:
        raise DataError(f"{location} holds no molecules.")
    table = Table(location, _frame(rows), untyped=True)
    named = table.frame["name"].drop_nulls().n_unique() == len(rows)
    settings = {"input": "_molecule", "modality": "molecule", "id": spec.id or ("name" if named else None)}
    source = table_source(table, spec.model_copy(update=settings))
    where = pl.DataFrame(places, ["_start", "_length", "_sum"], orient="row")
    return replace(
        source, samples=source.samples.drop("_input").hstack(where), reader=SdfReader(location, has_depth)
    )


def _sdf_records(file: IO[bytes]) -> Iterator[tuple[int, bytes, bytes]]:
    """Where each record starts, its mol block, and its properties."""
    start, record = 0, bytearray()

    def parts() -> tuple[int, bytes, bytes]:
        end = re.search(rb"^M  END[^\n]*\n?", record, re.MULTILINE)
        cut = end.end() if end else len(record)
        return start, bytes(record[:cut]), bytes(record[cut if end else 0 :])

    for line in file:
        if line.startswith(b"$$$$"):
            yield parts()
            start, record = start + len(record) + len(line), bytearray()
        else:
            record += line
    if record.strip():
        yield parts()


def _has_depth(block: str) -> bool:
    """By the z coordinates of V2000 and V3000, since writers mark flat drawings as 3D too."""
    depths = re.findall(
        r"^[ \d.-]{20}([ \d-]{5}\.\d{4}) |^M  V30 \d+ \S+ \S+\.\d+ \S+ (-?\d+\.\d+)", block, re.MULTILINE
    )
    return any(re.search("[1-9]", old + new) for old, new in depths)


def _on_disk(location: str) -> Path:
    packed = location.lower().endswith(".gz")
    if not packed and not storage.is_uri(location):
        return Path(location)

    def write(target: IO[bytes]) -> None:
        with storage.open_input(location) as stream:
            try:
                shutil.copyfileobj(gzip.GzipFile(fileobj=stream, mode="rb") if packed else stream, target)
            except (EOFError, gzip.BadGzipFile, zlib.error) as error:
                raise DataError(f"{location}: this gzip file is damaged: {error}") from error

    return cache.unpacked(location, "", write)


def _frame(rows: list[dict[str, Any]]) -> pl.DataFrame:
    names = dict.fromkeys(name for row in rows for name in row)
    return pl.DataFrame([pl.Series(name, [row.get(name) for row in rows], pl.String) for name in names])
