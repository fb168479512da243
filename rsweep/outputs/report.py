"""The report: one HTML file without scripts or outside resources."""

import base64
import functools
import io
import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import jinja2
import polars as pl
from PIL import Image

from rsweep import __version__
from rsweep.outputs import curves, figures, words
from rsweep.outputs.comparison import Compared
from rsweep.outputs.figures import Figure
from rsweep.outputs.heatmap import heatmaps
from rsweep.outputs.overview import POLICIES, Overview
from rsweep.outputs.scored import Scored, scored
from rsweep.spec import redact
from rsweep.store.manifest import Condition

_MOST_CURVES, _MOST_ROWS, _MOST_TEXTS = 48, 600, 12
_PICTURE_BYTES = 12_000_000  # a report should still go through the mail
_LARGEST_PNG = 400_000


@dataclass(frozen=True)
class Embedded:
    name: str
    kind: str
    caption: str
    url: str


@dataclass(frozen=True)
class Contract:
    """What the numbers of one ladder stand for."""

    condition: Condition
    levels: str
    metrics: str
    slices: str
    seen_by: list[str]  # the models that were trained with it
    notes: list[str]


def render(overview: Overview, pictures: Sequence[Figure], compared: Compared | None = None) -> str:
    all_curves = curves.curves(overview)
    rows = (
        overview.perturbed
        if len(overview.perturbed) <= _MOST_ROWS
        else overview.key_levels(overview.perturbed)
    )
    return _template("report.html").render(
        run=overview,
        manifest=overview.manifest,
        version=__version__,
        colours=curves.colours(overview),
        curves=all_curves[:_MOST_CURVES],
        all_curves=len(all_curves),
        heatmaps=heatmaps(overview),
        compared=compared,
        contracts=list(_contracts(overview)),
        policy=POLICIES[overview.questions.failure_policy],
        pictures=list(_within_budget(pictures)),
        all_pictures=len(pictures),
        texts=list(_texts(overview)),
        tables=_tables(rows.head(_MOST_ROWS)),
        rows_left_out=len(overview.perturbed) - min(len(rows), _MOST_ROWS),
        spec=json.dumps(overview.manifest.spec, indent=2, ensure_ascii=False, default=str)[:20_000],
        revised=overview.questions != overview.manifest.questions,
    )


def summary(overview: Overview) -> str:
    """A fragment for a notebook, which leaves the page's own styles alone."""
    drawn = curves.curves(overview)[:6]
    return _template("summary.html").render(run=overview, curves=drawn, colours=curves.colours(overview))


@functools.cache
def _template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("rsweep.outputs"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["redact"] = redact
    environment.filters["thousands"] = lambda number: f"{number or 0:,}"
    return environment.get_template(name, globals={"words": words})


def _tables(rows: pl.DataFrame) -> list[list[words.Row]]:
    return [list(part.iter_rows(named=True)) for part in rows.partition_by("model", "metric")]


def _contracts(overview: Overview) -> Iterator[Contract]:
    by_algorithm: dict[tuple[str, str], list[Condition]] = {}
    for ladder in overview.ladders.values():
        by_algorithm.setdefault((ladder[0].assessor, ladder[0].algorithm), []).extend(ladder)
    slices = ", ".join(["all samples", *overview.sliced["slice"].unique(maintain_order=True)])
    for (assessor, algorithm), conditions in by_algorithm.items():
        rows = overview.perturbed.filter(assessor=assessor, algorithm=algorithm)
        metrics = rows.select("metric", "direction").unique(maintain_order=True).rows()
        yield Contract(
            conditions[0],
            ", ".join(dict.fromkeys(words.level_text(c.level) for c in conditions)),
            ", ".join(f"{metric} ({direction} is better)" for metric, direction in metrics),
            slices,
            list(dict.fromkeys(c.model for c in conditions if c.seen_in_training)),
            overview.notes(rows)[:3],
        )


def _within_budget(pictures: Sequence[Figure]) -> Iterator[Embedded]:
    room = _PICTURE_BYTES
    for embedded in map(_embedded, pictures):
        if len(embedded.url) <= room:
            room -= len(embedded.url)
            yield embedded


def _embedded(figure: Figure) -> Embedded:
    """Photographs go in as JPEG, or a few sheets of them would use up all the room."""
    form, content, caption = "png", figure.png, figure.caption
    if len(content) > _LARGEST_PNG:
        with suppress(OSError, Image.DecompressionBombError), Image.open(io.BytesIO(content)) as image:
            image.convert("RGB").save(buffer := io.BytesIO(), "JPEG", quality=88, subsampling=0)
            form, content, caption = (
                "jpeg",
                buffer.getvalue(),
                f"{caption} (compressed; figures/ has the PNG)",
            )
    url = f"data:image/{form};base64,{base64.b64encode(content).decode()}"
    return Embedded(figure.name, figure.kind, caption, url)


def _texts(overview: Overview) -> Iterator[Scored]:
    """Inputs before and after, where they are not images."""
    if overview.manifest.modality == "image":
        return
    ladders = overview.ladders.values()
    kept = [levels[0] for ladder in ladders if (levels := figures.telling_levels(overview, ladder))]
    for condition in kept[:_MOST_TEXTS]:
        if (examples := scored(overview.stored, condition)) and not examples.are_images:
            yield examples
