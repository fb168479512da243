"""Applying a transform, or a chain of them, to a batch of any modality."""

import inspect
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

from rsweep import catalog, usercode
from rsweep.catalog import Algorithm, Level
from rsweep.data import ColumnProfile
from rsweep.errors import SpecError, suggest
from rsweep.models import batches
from rsweep.models.guard import seeded
from rsweep.spec import settings_at
from rsweep.store import keys


@dataclass(frozen=True)
class Transform:
    """One algorithm at one level, with its settings worked out."""

    algorithm: Algorithm
    level: Level
    settings: Mapping[str, Any]
    library: bool = False  # the imagecorruptions library in place of our kernel

    def candidates(
        self, batch: batches.Batch, identities: Sequence[Any], profile: Mapping[str, ColumnProfile]
    ) -> Iterator[batches.Batch]:
        """The transformed batch; several, if each sample's worst is to be scored."""
        name = (
            self.algorithm.name
            if not catalog.is_own(self.algorithm)
            else self.algorithm.name.rpartition(":")[2]
        )
        seeds = [keys.seed(identity, name, self.level) for identity in identities]
        if self.algorithm.per_sample:
            apply = self._for_one_sample()
            ones = (apply(batches.sample(batch, row), seed) for row, seed in enumerate(seeds))
            result = batches.concat([batches.of_one(one, batch) for one in ones])
        elif self.library:
            from rsweep.perturb.corruptions import library

            result = library.corrupt(batch, self.level, seeds, name=name.partition(".")[2])  # type: ignore[arg-type]
        else:
            extra = {"profile": profile} if self.algorithm.needs_profile else {}
            result = function(self.algorithm)(batch, self.level, seeds, **extra, **self.settings)
        return result if isinstance(result, Iterator) else iter([result])

    def _for_one_sample(self) -> Callable[[Any, int], Any]:
        code = function(self.algorithm)
        if not catalog.is_own(self.algorithm):
            return lambda one, seed: code(one, self.level, np.random.default_rng(seed), **self.settings)
        if self.algorithm.family == "albumentations":
            return partial(_albumentations, code(**{"p": 1.0, **self.settings}))
        if self.algorithm.family == "torchvision":
            # At its default p of 0.5, half of the samples would pass untested.
            always = {"p": 1.0} if "p" in inspect.signature(code).parameters else {}
            return partial(_own, partial(_torchvision, code(**always | dict(self.settings))), (), {})
        return partial(_own, code, () if self.level is None else (self.level,), self.settings)


def function(algorithm: Algorithm) -> Callable[..., Any]:
    """The code behind a row of the catalog."""
    if ":" in algorithm.target:
        found: Callable[..., Any] = usercode.load_object(algorithm.target)
        return found
    family, name = algorithm.family, algorithm.target.rpartition(".")[2]
    os.environ.setdefault("NO_ALBUMENTATIONS_UPDATE", "1")  # it asks the package index on import
    module = "torchvision.transforms.v2" if family == "torchvision" else family
    return cast(Callable[..., Any], usercode.load_object(f"{module}:{name}"))


def check_ladder(
    algorithm: Algorithm, constructor: Mapping[str, Any], levels: Sequence[Level], where: Callable[..., str]
) -> None:
    """Refuse a ladder that a library's transform would ignore, since all its levels would be the mildest."""
    if ":" in algorithm.target or not catalog.is_own(algorithm) or levels[0] is None:
        return
    if settings_at(constructor, 3.0) == settings_at(constructor, 7.0):
        raise SpecError(
            f"{where('constructor')}: {algorithm.name} has levels, but no argument uses them. Write `level` "
            "in one, as in {degrees: level}, or leave the ladder out."
        )


def check_settings(algorithm: Algorithm, constructor: Mapping[str, Any], where: Callable[..., str]) -> None:
    """Refuse constructor arguments that the algorithm does not have, and missing ones."""
    parameters = inspect.signature(function(algorithm)).parameters.values()
    own = catalog.is_own(algorithm)
    named = [p for p in parameters if (own or p.kind is p.KEYWORD_ONLY) and p.name != "profile"]
    if own and any(p.kind is p.VAR_KEYWORD for p in parameters):
        return
    known = [p.name for p in named]
    for key in constructor.keys() - set(known):
        hint = suggest(key, known) or (" It takes none." if not known else "")
        raise SpecError(f'{where("constructor", key)}: {algorithm.name} has no argument "{key}".{hint}')
    for parameter in named:
        if (
            parameter.kind is parameter.KEYWORD_ONLY
            and parameter.default is parameter.empty
            and parameter.name not in constructor
        ):
            raise SpecError(f"{where('constructor')}: {algorithm.name} needs constructor.{parameter.name}.")


def _own(
    code: Callable[..., Any], level: tuple[Level, ...], settings: Mapping[str, Any], one: Any, seed: int
) -> Any:
    with seeded(seed):
        result: Any = code(one, *level, **settings)
    if isinstance(one, Tensor) and not isinstance(result, Tensor | np.ndarray):
        raise TypeError(f"it gave a {type(result).__name__}, not a CHW tensor in [0, 1]")
    if isinstance(result, np.ndarray):
        result = result.copy()  # torch refuses the negative strides of a flipped view
    return _in_range(torch.as_tensor(result)) if isinstance(one, Tensor) else result


def _torchvision(transform: Any, image: Tensor) -> Tensor:
    takes_bytes = type(transform).__name__ == "JPEG"
    result: Tensor = transform((image * 255).round().byte().cpu() if takes_bytes else image)
    return result.expand(len(image), -1, -1)  # Grayscale leaves one channel


def _albumentations(transform: Any, image: Tensor, seed: int) -> Tensor:
    transform.set_random_seed(seed % 2**32)
    pixels = (image * 255).round().byte().permute(1, 2, 0).cpu().numpy()
    with seeded(seed):
        result = np.atleast_3d(transform(image=pixels)["image"])
    return _in_range(torch.from_numpy(result.copy()).permute(2, 0, 1))


def _in_range(image: Tensor) -> Tensor:
    image = image / 255 if image.dtype == torch.uint8 else image
    if not bool(image.isfinite().all()):
        raise ValueError("it gave NaN or infinite pixels")
    if image.max() > 32:  # beyond any noise, and clipping would leave a white image
        raise ValueError(f"it gave pixels up to {float(image.max()):.0f}, but white is 1")
    return image.clamp(0, 1)
