"""A metric along a ladder: one line and band for each model, with the requirements drawn in."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from PIL import Image

from rsweep.catalog import Level, Levels
from rsweep.outputs import words
from rsweep.outputs.drawing import INK, RULE, Area, Dot, Drawing, Line, Shape, Text
from rsweep.outputs.overview import Decision, Overview
from rsweep.outputs.words import Row

WIDTH, HEIGHT = 340, 216
_LEFT, _RIGHT, _TOP, _BOTTOM = 46, 330, 46, 178
# Okabe and Ito's colours, which colour-blind readers can tell apart.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555")
_CLEAN = object()


@dataclass(frozen=True)
class Curve:
    assessor: str
    algorithm: str
    metric: str
    levels: Levels | None
    rows: dict[str, list[Row]]  # by model
    clean: dict[str, Row | None]
    decisions: list[Decision]
    colours: dict[str, str]

    @property
    def title(self) -> str:
        return words.ladder_text(self.assessor, self.algorithm)

    @property
    def stops(self) -> list[object]:
        """What stands along the horizontal axis. Clean stands where the neutral level would."""
        found = list(dict.fromkeys(words.level_of(row) for rows in self.rows.values() for row in rows))
        numbers = sorted(level for level in found if isinstance(level, int | float))
        if not self.ordered:
            return [_CLEAN, *found]
        neutral = self.levels.neutral or 0 if self.levels else 0
        below, above = [x for x in numbers if x < neutral], [x for x in numbers if x >= neutral]
        return [*below, _CLEAN, *above] if above else [_CLEAN, *reversed(below)]

    @property
    def ordered(self) -> bool:
        numbers = all(row["level"] is not None for rows in self.rows.values() for row in rows)
        return numbers and (self.levels is None or self.levels.ordered)

    def drawing(self, bars: bool = False) -> Drawing:
        stops, limits = self.stops, list(self._limits())
        series = {model: list(_points(rows, self.clean[model])) for model, rows in self.rows.items()}
        seen = [y for points in series.values() for p in points for y in (p.low, p.value, p.high)]
        axes = _Axes(stops, _ticks([*seen, *(y for _, _, y in limits), 0 if bars else None], self.metric))
        shapes = [*self._heading(), *axes.shapes(self.metric, self.levels)]
        for position, (model, points) in enumerate(series.items()):
            points.sort(key=lambda point: stops.index(point.stop))
            if self.ordered and not bars:
                shapes += _line(axes, points, self.colours[model])
            else:
                shapes += _whiskers(axes, points, self.colours[model], position, len(self.rows), bars)
        for whose, level, y in limits:
            shapes += axes.limit(level, y, self.colours[whose] if whose else INK)
        return Drawing(WIDTH, HEIGHT, shapes)

    def _heading(self) -> Iterator[Shape]:
        yield Text((4, 15), words.clip(self.title, 44), "start", INK, 13)
        direction = next(iter(self.rows.values()))[0]["direction"]
        yield Text((4, 32), f"{words.clip(self.metric, 30)}, {direction} is better", "start")

    def _limits(self) -> Iterator[tuple[str | None, Level, float]]:
        """Each requirement as a value of the metric. One that depends on the clean value has a model."""
        limits: dict[tuple[str | None, Level, float], None] = {}
        for row in (row for decision in self.decisions for row in decision.rows):
            level, limit = words.level_of(row), row["limit"]
            own = next((r for r in self.rows.get(row["model"], []) if words.level_of(r) == level), None)
            if own and row["rule"].endswith("value"):
                limits[None, level, limit] = None
            elif own and _known(own["clean"]):
                dropped = own["clean"] - limit * (1 if own["direction"] == "higher" else -1)
                limits[
                    row["model"], level, dropped if row["rule"] == "max_drop" else own["clean"] * limit
                ] = None
        return iter(limits)


@dataclass(frozen=True)
class _Point:
    stop: object
    value: float
    low: float
    high: float
    hint: str


@dataclass(frozen=True)
class _Axes:
    stops: list[object]
    ticks: list[float]

    @property
    def gap(self) -> float:
        return (_RIGHT - _LEFT) / len(self.stops)

    def x(self, stop: object) -> float:
        return _LEFT + (self.stops.index(stop) + 0.5) * self.gap

    def y(self, value: float) -> float:
        share = (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])
        return _BOTTOM - min(max(share, 0), 1) * (_BOTTOM - _TOP)

    def shapes(self, metric: str, levels: Levels | None) -> Iterator[Shape]:
        for tick in self.ticks:
            label = f"{tick * 100:z.4g}%" if words.is_share(metric) else f"{tick:z.4g}"
            yield Line([(_LEFT, self.y(tick)), (_RIGHT, self.y(tick))], RULE)
            yield Text((_LEFT - 5, self.y(tick) + 4), label, "end")
        labels = [_label(stop) for stop in self.stops]
        # Labels that would touch take two lines in turn; if they still would, some are left out.
        crowding = math.ceil((max(map(len, labels)) * 5.4 + 2) / self.gap)
        for i, (stop, label) in enumerate(list(zip(self.stops, labels, strict=True))[:: (crowding + 1) // 2]):
            yield Text((self.x(stop), _BOTTOM + 13 + 10 * (i % 2) * (crowding > 1)), label, size=10)
        yield Text(
            ((_LEFT + _RIGHT) / 2, HEIGHT - 3), words.clip(levels.meaning if levels else "", 54), size=10
        )

    def limit(self, level: Level, value: float, colour: str) -> Iterator[Shape]:
        x, y = self.x(level), self.y(value)
        yield Line([(_LEFT, y), (_RIGHT, y)], colour, 1.2, dashed=True)
        yield Area([(x - 5, y), (x, y - 5), (x + 5, y), (x, y + 5)], colour, 1)
        yield Area([(x - 3, y), (x, y - 3), (x + 3, y), (x, y + 3)], "#ffffff", 1)


def colours(overview: Overview) -> dict[str, str]:
    return {model.name: _COLOURS[i % len(_COLOURS)] for i, model in enumerate(overview.manifest.models)}


def curves(overview: Overview) -> list[Curve]:
    """Those with a requirement first, then metric by metric."""
    grouped: dict[tuple[str, str, str], dict[str, list[Row]]] = {}
    for row in overview.perturbed.iter_rows(named=True):
        if _known(row["value"]) and (_known(row["clean"]) or words.level_of(row) is not None):
            key = row["assessor"], row["algorithm"], row["metric"]
            grouped.setdefault(key, {}).setdefault(row["model"], []).append(row)
    decisions: dict[tuple[str, str, str], list[Decision]] = {}
    for d in overview.decisions:
        decisions.setdefault((d.worst["assessor"], d.worst["algorithm"], d.worst["metric"]), []).append(d)
    ladders = {(c.assessor, c.algorithm): (c.levels, c.ci) for c in overview.manifest.conditions}
    palette, metrics, found = colours(overview), overview.metrics, []
    for key, rows in grouped.items():
        levels, ci = ladders.get(key[:2], (None, None))
        clean = {model: overview.clean_rows(ci).get((model, key[2])) for model in rows}
        found.append(Curve(*key, levels, rows, clean, decisions.get(key, []), palette))
    return sorted(found, key=lambda curve: (not curve.decisions, metrics.index(curve.metric)))


def panel(shown: Sequence[Curve], bars: bool = False) -> Image.Image:
    """Curves side by side, under the key to their colours."""
    across = min(3, len(shown))
    models = {model: curve.colours[model] for curve in shown for model in curve.rows}
    key: list[Shape] = []
    for i, (model, colour) in enumerate(models.items()):
        x, y = 10 + i % (2 * across) * WIDTH / 2, 16 + i // (2 * across) * 16
        key += [Dot((x, y - 4), colour), Text((x + 8, y), words.clip(model, 24), "start", INK)]
    top = Drawing(across * WIDTH, round(y) + 8, key).image()
    tiles = [curve.drawing(bars).image() for curve in shown]
    width, height = tiles[0].size
    whole = Image.new("RGB", (top.width, top.height + height * math.ceil(len(tiles) / across)), "white")
    whole.paste(top)
    for i, tile in enumerate(tiles):
        whole.paste(tile, (i % across * width, top.height + i // across * height))
    return whole


def _points(rows: list[Row], clean_pass: Row | None) -> Iterator[_Point]:
    if _known(clean := rows[0]["clean"]):
        # Where failed samples are excluded, this ladder's clean value may be of fewer samples than the pass.
        same = (
            clean_pass is not None
            and _known(clean_pass["value"])
            and math.isclose(clean_pass["value"], clean)
        )
        bare = {**rows[0], "value": clean, "value_low": None, "value_high": None}
        yield _point(_CLEAN, clean_pass if clean_pass and same else bare)
    yield from (_point(words.level_of(row), row) for row in rows)


def _point(stop: object, row: Row) -> _Point:
    low, high = (row[name] if _known(row[name]) else row["value"] for name in ("value_low", "value_high"))
    hint = f"{words.plain(row['model'])}: {words.estimate(row, 'value', words.is_share(row['metric']))}"
    return _Point(stop, row["value"], low, high, hint)


def _line(axes: _Axes, points: list[_Point], colour: str) -> Iterator[Shape]:
    if len(points) > 1:
        upper = [(axes.x(p.stop), axes.y(p.high)) for p in points]
        yield Area([*upper, *((axes.x(p.stop), axes.y(p.low)) for p in reversed(points))], colour)
        yield Line([(axes.x(p.stop), axes.y(p.value)) for p in points], colour, 2)
    yield from (Dot((axes.x(p.stop), axes.y(p.value)), colour, p.hint) for p in points)


def _whiskers(
    axes: _Axes, points: list[_Point], colour: str, position: int, models: int, bars: bool
) -> Iterator[Shape]:
    width = min(axes.gap * 0.8 / models, 44 if bars else 12)
    for point in points:
        x, y = axes.x(point.stop) + (position - (models - 1) / 2) * width, axes.y(point.value)
        if bars:
            left, right, floor = x - width * 0.45, x + width * 0.45, axes.y(0)
            yield Area([(left, floor), (left, y), (right, y), (right, floor)], colour, 0.4)
        ends = [axes.y(point.low), axes.y(point.high)]
        yield Line([(x, end) for end in ends], colour, 1.5)
        yield from (Line([(x - 5, end), (x + 5, end)], colour, 1.5) for end in ends)
        yield Dot((x, y), colour, point.hint)


def _label(stop: object) -> str:
    if isinstance(stop, str | int | float):
        return words.clip(words.level_text(stop), 14)
    return "clean" if stop is _CLEAN else "perturbed"


def _ticks(values: list[float | None], metric: str) -> list[float]:
    """Round numbers that span the values. A share spans ten points at least, so that noise looks small."""
    known = [value for value in values if value is not None and math.isfinite(value)]
    low, high = min(known), max(known)
    if words.is_share(metric):
        low, high = max(0, min(low, high - 0.1)), min(1, max(high, 0.1))
    span = high - low if high - low > 1e-9 * abs(high) else abs(high) or 1
    unit = 10 ** math.floor(math.log10(span / 5))
    step = next(unit * factor for factor in (1, 2, 5, 10) if span / (unit * factor) <= 5.001)
    first = math.floor(low / step + 1e-9)
    return [i * step for i in range(first, max(math.ceil(high / step - 1e-9), first + 1) + 1)]


def _known(value: float | None) -> bool:
    return value is not None and math.isfinite(value)
