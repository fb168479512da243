"""A model under test: examined once by the driver, and built again by each worker."""

import copy
import json
import logging
from collections.abc import Collection
from dataclasses import asdict, dataclass, replace
from importlib.metadata import version
from typing import Any

import numpy as np
import torch
from torch import nn

from rsweep import data
from rsweep.catalog.metrics import Task, find_metric
from rsweep.data import Dataset
from rsweep.errors import DataError, ModelError, some
from rsweep.models import batches, identity, probe, sources
from rsweep.models.built import Built
from rsweep.models.model import Facts, Model
from rsweep.models.network import Network
from rsweep.spec.types import ModelSpec, OwnMetric, Spec
from rsweep.store import keys
from rsweep.store.folder import Folder
from rsweep.store.manifest import Finding
from rsweep.usercode import code_digest

_LOADED: dict[tuple[str, str], Model] = {}


@dataclass(frozen=True)
class Subject:
    name: str
    key: str
    spec: ModelSpec
    facts: Facts
    images: bool
    bounds: tuple[float, float] | None
    digest: str  # of its state, which each worker's copy must match
    state: dict[str, Any] | None  # a factory may train or draw its weights, so workers get the driver's

    def load(self, device: str) -> Model:
        """The model in this process, kept between shards."""
        if (self.key, device) not in _LOADED:
            built = sources.build(self.spec, self.images)
            if self.state is not None:
                built.net.load_state_dict(self.state)
            network = Network(built, self.bounds)
            if identity.state_digest(built.net) != self.digest:
                raise ModelError(
                    f'"{self.name}" came out differently when a worker built it. Have its files changed '
                    "during the run, or does this node hold other ones? Run again once they are the same."
                )
            _LOADED[self.key, device] = Model(network, self.facts, torch.device(device))
        return _LOADED[self.key, device]


@dataclass(frozen=True)
class Examined:
    subject: Subject
    dataset: Dataset  # with its labels mapped onto this model's classes
    classes: data.Classes
    findings: tuple[Finding, ...]
    fingerprint: dict[str, Any]  # its answers for a few samples, by their content


def unload(keep: Collection[str] = ()) -> None:
    for loaded in [loaded for loaded in _LOADED if loaded[0] not in keep]:
        del _LOADED[loaded]


def examine(spec: Spec, name: str, dataset: Dataset, device: str, attacked: bool) -> Examined:
    """Build a model, try it on the first samples, and stop or warn where its numbers could not be trusted."""
    given = spec.models[name]
    images = dataset.modality == "image"
    built = sources.build(given, images)
    network = Network(built, spec.data.bounds)
    digest = identity.state_digest(built.net)
    shipped = sources.is_factory(given.source) and not given.weights and isinstance(built.net, nn.Module)
    state = copy.deepcopy(built.net.state_dict()) if shipped else None  # a pass may move its buffers
    rows, inputs = _first_samples(dataset, built)
    task = spec.task or built.task or task_of_metrics(spec) or data.guess_task(dataset)
    try:
        model, answers, notices = probe.examine(network, inputs, built.framing, task, given.outputs)
    except ModelError as error:
        raise ModelError(f"{spec.where('models', name)}: {error}") from error
    count, names = model.facts.classes, built.classes.names
    if names and count and len(names) != count:
        raise ModelError(
            f"{spec.where('models', name, 'class_names')}: {len(names)} names, but the model has "
            f"{count} classes."
        )
    classes = replace(built.classes, count=count)
    dataset = data.resolve_labels(dataset, spec.data, classes, model.facts.task)
    if attacked and images and count:
        notices += probe.gradient_notices(model, inputs, answers)
    if model.facts.task == "classification" and count and not dataset.index["label"].has_nulls():
        by_chance = probe.accuracy_notices(answers, dataset.index["label"][rows].to_numpy(), count)
        if by_chance and given.on_chance_accuracy == "stop":
            raise ModelError(f"{spec.where('models', name)}: {by_chance[0][1]}")
        notices += by_chance
    for _, message, _ in notices:
        logging.getLogger("rsweep").warning(f"{name}: {message}")

    subject = Subject(
        name,
        _key(spec, given, built, digest, model.facts, device),
        given,
        model.facts,
        images,
        spec.data.bounds,
        digest,
        state,
    )
    digests = dataset.index["_digest"][rows].cast(str)
    sampled = np.flatnonzero(answers.valid & probe.is_repeatable(model, inputs, answers))
    return Examined(
        subject,
        dataset,
        classes,
        tuple(
            Finding(model=name, check=check, message=text, suspect=suspect)
            for check, text, suspect in notices
        ),
        {digests[int(i)]: answers.values[i : i + 1].tolist() for i in sampled},
    )


def settle_key(examined: Examined, folder: Folder, write: bool) -> Subject:
    """A hash cannot see everything, so a model whose stored predictions no longer hold gets a new key."""
    subject, fingerprint = examined.subject, examined.fingerprint
    while True:
        name = f"models/{subject.key}.json"
        try:
            stored = json.loads(folder.get(name) or b"{}")
        except ValueError:
            stored = None
        kind = object if subject.facts.task == "generation" else float
        if stored is not None and all(
            probe.agree(np.array(stored[sample], kind), np.array(fingerprint[sample], kind), 1e-4)
            for sample in stored.keys() & fingerprint.keys()
        ):
            if write and fingerprint.keys() - stored.keys():
                folder.put(name, json.dumps(fingerprint | stored).encode())
            return subject
        subject = replace(subject, key=keys.key("m", subject.key, "answers changed"))


def _first_samples(dataset: Dataset, built: Built) -> tuple[np.ndarray, batches.Batch]:
    first = dataset.index.head(32)
    loaded = dataset.reader.read(first, built.framing)
    rows = np.array([row for row in range(first.height) if row not in loaded.unreadable])
    if not len(rows):
        reasons = (f"{first['sample_id'][row]} ({why})" for row, why in loaded.unreadable.items())
        raise DataError(f"None of the first {first.height} samples can be read: {some(reasons, 2)}.")
    inputs = batches.from_loaded(loaded.inputs, "cpu")
    if isinstance(inputs, torch.Tensor) and inputs[0].numel() > 3 * 64 * 64:
        return rows[:12], inputs[:12]
    return rows, inputs


def task_of_metrics(spec: Spec) -> Task | None:
    """Whole-number targets look like classes, so a metric such as RMSE decides."""
    tasks = [find_metric(name).tasks for name in spec.metrics if isinstance(name, str)]
    return "regression" if ("regression",) in tasks else None


def _key(spec: Spec, given: ModelSpec, built: Built, digest: str, facts: Facts, device: str) -> str:
    own_metrics = [
        [m.name, code_digest(m.source) if isinstance(m.source, str) else identity.live_digest(m.source)]
        for m in spec.metrics
        if isinstance(m, OwnMetric)
    ]
    return keys.key(
        "m",
        digest,
        built.identity,
        # A module's classes may come from a pickle or an installed package, which no file's hash covers.
        identity.live_digest(built.net)
        if built.identity is None or isinstance(built.net, nn.Module)
        else None,
        identity.with_contents({key: value for key, value in given.args.items() if key != "token"}),
        [built.mean and list(built.mean), built.std and list(built.std), spec.data.bounds],
        [facts.task, facts.reading, asdict(facts.framing)],
        own_metrics,
        device,
        version("torch"),
    )
