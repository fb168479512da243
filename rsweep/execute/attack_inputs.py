"""What an attack is given beside the images: its targets, and the data among its `call` arguments."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from rsweep import data
from rsweep.errors import SpecError, suggest
from rsweep.execute.setup import Setup
from rsweep.spec.types import Assessor

_TARGET_KEYS = ("target_labels", "target_classes")


def is_targeted(assessor: Assessor) -> bool:
    return assessor.target is not None or any(assessor.call.get(key) is not None for key in _TARGET_KEYS)


def target(setup: Setup, name: str) -> int | str | np.ndarray | None:
    """One class, a rule's name, or a class for each sample in the order of the index."""
    assessor, where = setup.spec.robustness[name], setup.spec.where("robustness", name, "target")
    names, count = setup.source.dataset.class_names or (), setup.classes.count or 2
    given: Any = next((assessor.call[k] for k in _TARGET_KEYS if assessor.call.get(k)), assessor.target)
    if given is None or given in ("random", "least_likely"):
        return None if given is None else str(given)
    if isinstance(given, Mapping):
        given = data.read_values(given["source"], given.get("n_samples")).reshape(-1).tolist()

    def index(one: Any) -> int:
        if isinstance(one, str) and one in names:
            return names.index(one)
        if isinstance(one, int | float) and one in range(count):
            return int(one)
        raise SpecError(f"{where}: the model has no class {one!r}.{suggest(str(one), names)}")

    if not isinstance(given, list) or len(given) == 1:
        return index(given[0] if isinstance(given, list) else given)
    if (targets := setup.per_sample([index(one) for one in given])) is None:
        total = setup.source.dataset.total
        raise SpecError(f"{where}: {len(given):,} targets for {total:,} samples. Give one, or one each.")
    return targets


def call_arguments(
    setup: Setup, model: str, call: Mapping[str, Any]
) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """The arguments that every batch shares, and those with a value for each sample."""
    framing = setup.subjects[model].facts.framing

    def loaded(value: Any) -> Any:
        if isinstance(value, Mapping) and "source" in value:
            return data.read_values(value["source"], value.get("n_samples"), framing)
        return {key: loaded(part) for key, part in value.items()} if isinstance(value, Mapping) else value

    shared, by_row = {}, {}
    for key, value in ((key, loaded(value)) for key, value in call.items() if key not in _TARGET_KEYS):
        if isinstance(value, np.ndarray) and (ordered := setup.per_sample(value)) is not None:
            by_row[key] = ordered
        else:
            shared[key] = value
    return shared, by_row
