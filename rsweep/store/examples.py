"""A few of the very inputs that were scored, kept for pictures."""

import io
import json
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Examples:
    """Images are float32 NCHW in [0, 1]; any other input is an array of its text."""

    sample_ids: list[str]
    names: list[str]  # for captions: the id if it came with the data, else the user's `sample_names`
    clean: np.ndarray
    perturbed: np.ndarray

    def encode(self) -> bytes:
        buffer = io.BytesIO()
        words = np.array(json.dumps([self.sample_ids, self.names]))
        np.savez(buffer, words=words, clean=_narrow(self.clean), perturbed=_narrow(self.perturbed))
        return buffer.getvalue()

    @classmethod
    def decode(cls, content: bytes) -> "Examples":
        with np.load(io.BytesIO(content), allow_pickle=False) as arrays:
            sample_ids, names = json.loads(str(arrays["words"]))
            return cls(sample_ids, names, _widen(arrays["clean"]), _widen(arrays["perturbed"]))


def _narrow(images: np.ndarray) -> np.ndarray:
    """Bytes where that loses nothing. A change below 1/255 stays a float."""
    if images.dtype != np.float32 or not np.isfinite(images).all():
        return images
    narrow = np.rint(images * 255).astype(np.uint8)
    return narrow if np.array_equal(_widen(narrow), images) else images


def _widen(images: np.ndarray) -> np.ndarray:
    return images.astype(np.float32) / 255 if images.dtype == np.uint8 else images
