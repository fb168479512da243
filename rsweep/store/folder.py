"""The files of a run, on a disk or in an object store."""

import io
import json
import zipfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import polars as pl
from pydantic import ValidationError

from rsweep import storage
from rsweep.errors import RunError, SpecError
from rsweep.store import partition
from rsweep.store.examples import Examples
from rsweep.store.keys import FORMAT
from rsweep.store.manifest import Manifest

MANIFEST = "manifest.json"


def cell_name(model: str, condition: str, block: str) -> str:
    """The file of a cell, from its three keys."""
    return f"outcomes/model_key={model}/condition_key={condition}/{block}.arrow"


@dataclass(frozen=True)
class Folder:
    """Every write is atomic, and all but the manifest and the reports is named by its content."""

    location: str

    def path(self, name: str) -> str:
        return storage.join(self.location, name)

    def put(self, name: str, content: bytes) -> None:
        # Drafts stay out of outcomes/, where any stray file would break a plain Polars scan.
        storage.write(self.path(name), content, scratch=self.path(".drafts"))

    def get(self, name: str) -> bytes | None:
        try:
            return storage.read(self.path(name))
        except (FileNotFoundError, NotADirectoryError):
            return None

    def names(self, subfolder: str) -> set[str]:
        return {f"{subfolder}/{entry.path}" for entry in storage.walk(self.path(subfolder))}

    def put_cell(self, name: str, frame: pl.DataFrame, notes: dict[str, Any] | None = None) -> None:
        self.put(name, partition.encode(frame, name, notes or {}))

    def get_cell(self, name: str) -> bytes | None:
        """A cell's file; None if it is absent, truncated or altered."""
        content = self.get(name)
        return content if content is not None and partition.is_intact(content, name) else None

    def get_cells(self, names: Sequence[str]) -> list[bytes | None]:
        if not storage.is_uri(self.location):
            return [self.get_cell(name) for name in names]
        with ThreadPoolExecutor(32) as pool:  # an object store is slow to answer, not to deliver
            return list(pool.map(self.get_cell, names))

    def put_samples(self, key: str, samples: pl.DataFrame) -> None:
        self.put_cell(f"samples/{key}.ipc", samples)

    def samples(self, key: str) -> pl.DataFrame:
        """`sample_id`, `label`, `_digest` and the slice columns, in stored order."""
        content = self.get_cell(name := f"samples/{key}.ipc")
        if content is None:
            raise RunError(f"{self.path(name)} is missing or damaged. Run the sweep again to restore it.")
        return pl.DataFrame(partition.decode(content))

    def put_examples(self, name: str, examples: Examples) -> None:
        self.put(f"examples/{name}.npz", examples.encode())

    def examples(self, name: str) -> Examples | None:
        content = self.get(f"examples/{name}.npz")
        return Examples.decode(content) if content and zipfile.is_zipfile(io.BytesIO(content)) else None

    def put_manifest(self, manifest: Manifest) -> None:
        self.put(MANIFEST, manifest.model_dump_json(indent=1).encode())

    def manifest(self) -> Manifest:
        content = self.get(MANIFEST)
        if content is None:
            raise SpecError(
                f"{self.location} is not a run: it has no {MANIFEST}. Give the folder of `--out`."
            )
        try:
            if (found := json.loads(content)["format"]) > FORMAT:
                raise SpecError(
                    f"{self.location} has format {found}, from a later rsweep. Upgrade to open it."
                )
            return Manifest.model_validate_json(content)
        except (ValueError, KeyError, TypeError, ValidationError) as error:
            raise RunError(
                f"{self.path(MANIFEST)} is damaged. Run the sweep again: it keeps the outcomes."
            ) from error
