"""Model files: torch.export, TorchScript, ONNX and, when allowed, pickles."""

import hashlib
import io
import warnings
import zipfile
from collections.abc import Callable, Mapping
from pathlib import PurePosixPath
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rsweep.data import Framing
from rsweep.errors import ModelError, import_extra
from rsweep.models import weights
from rsweep.models.built import Built
from rsweep.models.network import unwrap


def load(location: str, allow_pickle: bool) -> Built:
    content = weights.read(location)
    identity, suffix = hashlib.sha256(content).hexdigest(), PurePosixPath(location).suffix.lower()
    members = (
        zipfile.ZipFile(io.BytesIO(content)).namelist() if zipfile.is_zipfile(io.BytesIO(content)) else []
    )
    if suffix == ".onnx":
        session = Onnx(location, content)
        return Built(_fixed(session, session.shape), _framing(session.shape), identity=identity)
    if suffix == ".pt2" or any(name.endswith("archive_format") for name in members):
        if not allow_pickle:
            _refuse_pickled_parts(location, content)
        program = torch.export.load(io.BytesIO(content))
        first = program.graph_signature.user_inputs[0]
        shape = next(node.meta["val"].shape for node in program.graph.nodes if node.name == first)
        return Built(_fixed(program.module(), list(shape)), _framing(list(shape)), identity=identity)
    if any(name.endswith("constants.pkl") for name in members):
        with warnings.catch_warnings(action="ignore"):
            return Built(torch.jit.load(io.BytesIO(content), map_location="cpu"), identity=identity)
    if suffix in (".pkl", ".pickle", ".joblib"):
        if not allow_pickle:
            raise weights.refuse_pickle(location)
        import joblib

        return Built(joblib.load(io.BytesIO(content)), identity=identity)
    found = weights.unpack(location, content, allow_pickle)
    if isinstance(found, Mapping):
        raise ModelError(
            f"{location} holds weights but no architecture. Give it as model.weights, beside a model.source "
            "such as nets.py:build or torchvision:resnet18."
        )
    return Built(found, identity=identity)


class Onnx:
    """An ONNX model on ONNX Runtime's CPU provider. It has no gradients."""

    def __init__(self, location: str, content: bytes) -> None:
        runtime = import_extra("onnxruntime", "onnx", location)
        runtime.disable_telemetry_events()
        options = runtime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        self.session = runtime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
        if len(inputs := self.session.get_inputs()) != 1 or len(inputs[0].shape) != 4:
            raise ModelError(f"{location} must take one batch of images. Wrap it in a file.py:factory.")
        self.name, shape = inputs[0].name, inputs[0].shape
        self.dtype = {"tensor(float16)": np.float16, "tensor(double)": np.float64}.get(
            inputs[0].type, np.float32
        )
        self.channels_last = shape[1] not in (1, 3) and shape[3] in (1, 3)
        self.shape = [shape[axis] for axis in ((0, 3, 1, 2) if self.channels_last else range(4))]

    def __call__(self, images: Tensor) -> Tensor:
        images = images.permute(0, 2, 3, 1) if self.channels_last else images
        feed = {self.name: np.ascontiguousarray(images.detach().cpu().numpy(), self.dtype)}
        return torch.from_numpy(self.session.run(None, feed)[0]).to(images.device)


class FixedBatch(nn.Module):
    """A model that was exported for one batch size, fed in padded pieces of that size."""

    def __init__(self, net: Callable[[Tensor], Any], batch: int) -> None:
        super().__init__()
        self.net, self.batch = net, batch

    def forward(self, images: Tensor) -> Tensor:
        padded = torch.cat([images, images[-1:].expand(-len(images) % self.batch, -1, -1, -1)])
        scores = [unwrap(self.net(piece)) for piece in padded.split(self.batch)]
        squeezed = self.batch == 1 and scores[0].ndim < 2
        return (torch.stack(scores) if squeezed else torch.cat(scores))[: len(images)]


def _fixed(net: Any, shape: list[Any]) -> Any:
    return FixedBatch(net, shape[0]) if isinstance(shape[0], int) and shape[0] > 0 else net


def _framing(shape: list[Any]) -> Framing:
    known = len(shape) == 4 and all(isinstance(side, int) and side > 0 for side in shape[2:])
    channels = shape[1] if len(shape) == 4 and isinstance(shape[1], int) and shape[1] in (1, 3) else None
    return Framing((shape[2], shape[3]) if known else None, channels=channels)  # type: ignore[arg-type]


def _refuse_pickled_parts(location: str, content: bytes) -> None:
    """torch.export.load falls back to plain unpickling, so every pickle inside must pass the safe loader."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        for name in archive.namelist():
            part = archive.read(name)
            marked = name.endswith("_config.json") and b'"use_pickle":true' in b"".join(part.split())
            if marked or "custom_obj" in name or "opaque_obj" in name or "aotinductor" in name:
                raise weights.refuse_pickle(location)
            if part and (name.endswith(".pt") or part.startswith(b"PK\x03\x04")):
                weights.unpack(location, part, allow_pickle=False)
