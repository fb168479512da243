"""Which pictures a run gets, and keeping them in its folder."""

import json
import logging
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice, zip_longest

from rsweep.catalog import Kind
from rsweep.outputs import curves, visualisers, words
from rsweep.outputs.drawing import png
from rsweep.outputs.overview import Overview
from rsweep.outputs.scored import scored
from rsweep.outputs.sheet import sheet
from rsweep.spec.types import Visualiser
from rsweep.store import keys
from rsweep.store.examples import Examples
from rsweep.store.manifest import Condition
from rsweep.store.stored import StoredRun

MOST_FIGURES = 48
_MOST_CURVES, _LEVELS_DRAWN, _SHEET_SAMPLES, _SHEET_LEVELS = 12, 2, 4, 7
_INDEX = "figures/index.json"
_ACCURACY = "CorruptionAccuracyVisualiser"
log = logging.getLogger("rsweep")


@dataclass(frozen=True)
class Figure:
    """A PNG, which shows itself in a notebook."""

    name: str  # its file is figures/NAME.png
    kind: str  # "image pair", "preview" and so on
    caption: str
    model: str | None  # None: it concerns all
    png: bytes = field(repr=False)

    def _repr_png_(self) -> bytes:
        return self.png


@dataclass(frozen=True)
class _Wanted:
    name: str
    kind: str
    caption: str
    model: str | None
    draw: Callable[[], bytes | None] | None  # None: only a saved copy will do


def curve_figures(overview: Overview) -> list[Figure]:
    shown = curves.curves(overview)[:_MOST_CURVES]
    return [Figure("curves", "curves", "Robustness curves", None, png(curves.panel(shown)))] if shown else []


def pictures(overview: Overview, *, own_code: bool = False, redraw: bool = False) -> list[Figure]:
    """The visualisers' pictures and the preview sheets. One that cannot be drawn is a warning."""
    saved, found = _index(overview.stored), []
    for wanted in _wanted(overview, own_code):
        content = None
        if wanted.name in saved and not (redraw and wanted.draw):
            content = overview.stored.folder.get(f"figures/{wanted.name}.png")
        if not (content and content.startswith(visualisers.PNG_START)):
            content = _attempt(wanted)
        if content:
            found.append(Figure(wanted.name, wanted.kind, wanted.caption, wanted.model, content))
    return found


def save(stored: StoredRun, figures: Sequence[Figure]) -> None:
    for figure in figures:
        stored.folder.put(f"figures/{figure.name}.png", figure.png)
    index = {"of": _subject(stored), "names": [figure.name for figure in figures]}
    stored.folder.put(_INDEX, json.dumps(index, indent=1).encode())


def telling_levels(overview: Overview, ladder: list[Condition]) -> list[Condition]:
    """The levels with examples of their own: those that are required, the harshest, then the mildest."""
    kept = list({c.examples: c for c in ladder if c.examples}.values())
    required = [c for c in kept if (c.assessor, c.algorithm, c.level) in overview.required]
    return list({c.examples: c for c in [*required, *kept[-1:], *kept]}.values())


def _subject(stored: StoredRun) -> str:
    """Pictures that were saved for other weights, samples or settings are not reused."""
    parts = {"models", "sample_sets", "conditions", "visualisers", "class_names"}
    return keys.key("f", stored.manifest.model_dump(mode="json", include=parts))


def _index(stored: StoredRun) -> list[str]:
    try:
        index = json.loads(stored.folder.get(_INDEX) or b"")
        return list(index["names"]) if index["of"] == _subject(stored) else []
    except (ValueError, KeyError, TypeError):
        return []


def _attempt(wanted: _Wanted) -> bytes | None:
    try:
        return wanted.draw() if wanted.draw else None
    except Exception as error:  # a user's visualiser may raise anything, and a picture is not worth a sweep
        cause = str(error).rstrip(".") or repr(error)
        cause += "" if cause.endswith("?") else "."
        log.warning(
            words.plain(f"The {wanted.kind} picture of {wanted.caption} was not drawn: {cause}")
            + " Mend its visualiser and give the same `rsweep run` command again; no outcome is recomputed."
        )
        return None


def _wanted(overview: Overview, own_code: bool) -> Iterator[_Wanted]:
    """Assessors take turns, so that the bound leaves none without a picture."""
    by_assessor: dict[str, list[list[_Wanted]]] = {}
    previewed: set[tuple[str, str]] = set()
    all_curves = curves.curves(overview)
    for ladder in overview.ladders.values():
        first = ladder[0]
        series = by_assessor.setdefault(first.assessor, [])
        is_new = (first.assessor, first.algorithm) not in previewed
        previewed.add((first.assessor, first.algorithm))
        for visualiser in overview.manifest.visualisers.get(first.assessor, []):
            if visualiser.target != _ACCURACY:
                levels = telling_levels(overview, ladder)[:_LEVELS_DRAWN]
                series.append([_of_examples(overview.stored, c, visualiser, own_code) for c in levels])
            elif is_new:
                series.append(_accuracy(first, all_curves))
        if is_new and first.kind in (Kind.TRANSFORM, Kind.SHIFT) and "image" in overview.manifest.modality:
            series.append([_sheet(overview.stored, ladder)])
    taken: set[str] = set()
    for wanted in islice(_in_turn([list(_in_turn(series)) for series in by_assessor.values()]), MOST_FIGURES):
        name = wanted.name if wanted.name.lower() not in taken else f"{wanted.name}-{len(taken)}"
        taken.add(name.lower())
        yield replace(wanted, name=name)


def _in_turn(lists: list[list[_Wanted]]) -> Iterator[_Wanted]:
    return (wanted for turn in zip_longest(*lists) for wanted in turn if wanted)


def _name(condition: Condition, *more: str) -> str:
    return "-".join(map(words.slug, [condition.assessor, words.algorithm_text(condition.algorithm), *more]))


def _of_examples(stored: StoredRun, condition: Condition, visualiser: Visualiser, own_code: bool) -> _Wanted:
    options = visualiser.constructor | visualiser.call
    built_in = visualisers.OF_EXAMPLES.get(visualiser.target)

    def draw() -> bytes | None:
        if (examples := scored(stored, condition)) is None:
            return None
        if built_in:
            return built_in(examples, **options)
        options.pop("show_sample_names", None)  # the manifest fills it in, but their function may lack it
        return visualisers.own(visualiser.target, examples, options)

    kind = visualiser.target.rpartition(":")[2].removesuffix("Visualiser")
    kind = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", kind).lower()
    under = words.condition_text(condition.assessor, condition.algorithm, condition.level)
    return _Wanted(
        _name(condition, words.level_text(condition.level), condition.model, kind),
        kind.replace("_", " "),
        words.plain(f"{condition.model} under {under}"),
        condition.model,
        draw if built_in or own_code else None,
    )


def _accuracy(condition: Condition, all_curves: list[curves.Curve]) -> list[_Wanted]:
    own = [c for c in all_curves if (c.assessor, c.algorithm) == (condition.assessor, condition.algorithm)]
    shown = sorted(own, key=lambda curve: curve.metric != "accuracy")[:1]
    return [
        _Wanted(
            _name(condition, "corruption_accuracy"),
            "corruption accuracy",
            f"{curve.title}: clean against perturbed {words.plain(curve.metric)}, with intervals",
            None,
            lambda: png(curves.panel(shown, bars=True)),
        )
        for curve in shown
    ]


def _sheet(stored: StoredRun, ladder: list[Condition]) -> _Wanted:
    title = words.ladder_text(ladder[0].assessor, ladder[0].algorithm)
    shown = ladder[:: -((len(ladder) - 1) // _SHEET_LEVELS + 1)][::-1]
    caption = f"{title}: the same samples at each level"
    return _Wanted(
        _name(ladder[0], "preview"), "preview", caption, None, partial(_draw_sheet, stored, title, shown)
    )


def _draw_sheet(stored: StoredRun, title: str, ladder: list[Condition]) -> bytes | None:
    columns, most = [], _SHEET_SAMPLES
    for condition in ladder:
        if (kept := stored.examples(condition)) and kept.clean.ndim == 4:
            few = Examples(
                kept.sample_ids[:most], kept.names[:most], kept.clean[:most], kept.perturbed[:most]
            )
            columns.append(
                ("perturbed" if condition.level is None else words.level_text(condition.level), few)
            )
    return sheet(title, columns) if columns else None
