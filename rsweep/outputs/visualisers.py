"""The built-in visualisers that draw examples, and the way to a user's own."""

import io
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from PIL import Image

from rsweep.errors import SpecError, suggest
from rsweep.outputs.drawing import FAINT, png
from rsweep.outputs.grid import Tile, grid
from rsweep.outputs.scored import Answer, Scored

PNG_START = b"\x89PNG\r\n\x1a\n"
_ANSWER_COLOURS = {True: "#17663a", False: "#b3261e", None: FAINT}
_BLUE_WHITE_RED = np.array([(33, 102, 172), (255, 255, 255), (178, 24, 43)]) / 255

AGGREGATES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "signed_dominant": lambda change: np.take_along_axis(change, abs(change).argmax(0)[None], 0)[0],
    "mean": lambda change: change.mean(0),
    "mean_abs": lambda change: abs(change).mean(0),
    "max_abs": lambda change: abs(change).max(0),
}


def image_pair(
    examples: Scored,
    *,
    max_samples: int = 4,
    cmap: str | None = None,
    diff_scale: float | None = None,
    include_clean_input: bool = True,
    include_perturbation_map: bool = True,
    show_sample_names: bool = False,
) -> bytes:
    """Clean, perturbed and their difference. `diff_scale` is the change that gets the strongest colour."""
    changes = [AGGREGATES["signed_dominant"](change) for change in _changes(examples, max_samples)]
    scale = diff_scale or _largest(changes)
    rows = []
    for i, change in enumerate(changes):
        about = _about(examples, i, show_sample_names)
        row = [_answered(examples.clean[i], examples.before[i], about)] if include_clean_input else []
        row.append(_answered(examples.perturbed[i], examples.after[i], [] if row else about))
        if include_perturbation_map:
            row.append(Tile(_coloured(change / scale, cmap), [f"largest {abs(change).max():.3g}"]))
        rows.append(row)
    headings = {
        "clean": include_clean_input,
        "perturbed": True,
        f"change, ±{scale:.3g}": include_perturbation_map,
    }
    return grid(examples.title, [heading for heading, shown in headings.items() if shown], rows)


def perturbation_heatmap(
    examples: Scored,
    *,
    max_samples: int = 4,
    cmap: str | None = None,
    aggregate_channels: str = "signed_dominant",
    show_sample_names: bool = False,
) -> bytes:
    """Where each example was changed, on one colour scale."""
    if aggregate_channels not in AGGREGATES:
        raise SpecError(
            f'no aggregate_channels "{aggregate_channels}".{suggest(aggregate_channels, AGGREGATES)}'
        )
    changes = [AGGREGATES[aggregate_channels](change) for change in _changes(examples, max_samples)]
    scale, signed = _largest(changes), not aggregate_channels.endswith("abs")
    tiles = [
        _answered(
            _coloured(change / scale, cmap, signed), examples.after[i], _about(examples, i, show_sample_names)
        )
        for i, change in enumerate(changes)
    ]
    title = f"{examples.title}: {aggregate_channels}, {'±' if signed else '0 to '}{scale:.3g}"
    return grid(title, [], [tiles[start : start + 4] for start in range(0, len(tiles), 4)])


def own(target: str, examples: Scored, options: dict[str, Any]) -> bytes:
    """Run the user's `function(examples, **options)`."""
    from rsweep.usercode import load_object

    drawn = load_object(target)(examples, **options)
    if isinstance(drawn, Image.Image):
        return png(drawn)
    if hasattr(drawn, "savefig"):
        drawn.savefig(buffer := io.BytesIO(), format="png")
        if pyplot := sys.modules.get("matplotlib.pyplot"):
            pyplot.close(drawn)
        return buffer.getvalue()
    if isinstance(drawn, bytes) and drawn.startswith(PNG_START):
        return drawn
    raise SpecError(
        f"it returned {type(drawn).__name__}, not a Matplotlib figure, a PIL image or a PNG's bytes"
    )


OF_EXAMPLES: dict[str, Callable[..., bytes]] = {
    "ImagePairVisualiser": image_pair,
    "PerturbationHeatmapVisualiser": perturbation_heatmap,
}


def _changes(examples: Scored, most: int) -> np.ndarray:
    if not examples.are_images:
        raise SpecError("it draws images, and these inputs are not")
    return np.nan_to_num(examples.perturbed[:most] - examples.clean[:most])


def _largest(changes: list[np.ndarray]) -> float:
    return max(float(abs(change).max()) for change in changes) or 1.0


def _about(examples: Scored, i: int, named: bool) -> list[str]:
    label = [] if examples.labels[i] is None else [f"true: {examples.labels[i]}"]
    return [*label, examples.names[i]] if named else label


def _answered(image: np.ndarray, answer: Answer, about: list[str]) -> Tile:
    mark = {True: "✓ ", False: "✗ ", None: ""}[answer.correct]
    return Tile(image, [f"{mark}{answer}", *about], _ANSWER_COLOURS[answer.correct])


def _coloured(change: np.ndarray, cmap: str | None, signed: bool = True) -> np.ndarray:
    """A CHW image of values in [-1, 1], or in [0, 1] if they have no sign."""
    if cmap is None:
        return np.stack([np.interp(change, (-1, 0, 1), channel) for channel in _BLUE_WHITE_RED.T])
    from matplotlib import colormaps

    if cmap not in colormaps:
        raise SpecError(f'Matplotlib has no cmap "{cmap}".{suggest(cmap, colormaps)}')
    position = (change + 1) / 2 if signed else change
    return np.asarray(colormaps[cmap](position.clip(0, 1)))[..., :3].transpose(2, 0, 1)
