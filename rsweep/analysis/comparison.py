"""Two models or runs on the same samples, condition by condition."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from rsweep.analysis import asked, measures, proportions, slices, table, worst_case
from rsweep.analysis.figures import figures
from rsweep.analysis.levels import level_name
from rsweep.analysis.measures import Measured
from rsweep.analysis.pairs import Pair, both
from rsweep.analysis.reader import Reader
from rsweep.catalog.metrics import Metric
from rsweep.errors import SpecError, some, suggest
from rsweep.spec.types import Questions
from rsweep.store.manifest import WORST_CASE, Condition
from rsweep.store.stored import StoredRun

_CONDITION = {"assessor": pl.String, "algorithm": pl.String, "level": pl.Float64, "level_name": pl.String}
TABLE = pl.Schema(
    {
        **_CONDITION,
        **dict.fromkeys(("slice", "slice_value", "metric", "direction"), pl.String),
        "n": pl.Int64,
        **dict.fromkeys(("a", "b", "difference", "difference_low", "difference_high"), pl.Float64),
        **dict.fromkeys(("worse", "better"), pl.Int64),
        **dict.fromkeys(("p_value", "p_holm"), pl.Float64),
        "regression": pl.Boolean,
    }
)
REGRESSED = pl.Schema(
    {**_CONDITION, **dict.fromkeys(("sample_id", "label", "prediction_a", "prediction_b"), pl.String)}
)


@dataclass(frozen=True)
class Comparison:
    """`difference` is b − a. `worse` and `better` count the samples on which b is so."""

    name_a: str
    name_b: str
    table: pl.DataFrame
    regressed: pl.DataFrame
    not_comparable: list[str]
    blind: bool = False  # b lacks one of a's conditions, or an attack on it is suspect: a regression may hide


@dataclass(frozen=True)
class _Party:
    reader: Reader
    model: str
    name: str

    def conditions(self) -> dict[tuple[object, ...], Condition]:
        """By what was done, whatever the assessor was called. A stored shift has nothing but its name."""
        manifest = self.reader.run.manifest
        own = [c for c in manifest.conditions if c.model == self.model]
        found: dict[tuple[object, ...], Condition] = {}
        for c in (*own, *worst_case.conditions(manifest, self.reader.questions, self.model)):
            what = c.summary if c.assessor == WORST_CASE else c.assessor if c.algorithm == "stored" else ""
            settings = json.dumps(c.settings, sort_keys=True, default=str)
            key = c.algorithm, level_name(c.level), settings, c.targeted, c.repeats, what
            found[(*key, sum(other[:-1] == key for other in found))] = c
        return found


def compare(
    a: StoredRun, b: StoredRun, model_a: str | None, model_b: str | None, questions: Questions
) -> Comparison:
    """Pairs samples by id, content and label. A regression is significant after Holm's correction."""
    if (a.manifest.task, a.manifest.labelled) != (b.manifest.task, b.manifest.labelled):
        raise SpecError("the runs cannot be compared: they differ in their task, or only one has labels.")
    asked.check_run(b, questions)
    first, second = _parties(a, b, model_a, model_b, questions)
    ours, theirs = first.conditions(), second.conditions()
    remarks = [
        *_unmatched(first, ours, theirs),
        *_unmatched(second, theirs, ours),
        *_suspicions(first),
        *_suspicions(second),
    ]
    matcher = _Matcher(first, second, remarks, {})
    parts, regressed = [], []
    for key, condition in theirs.items():
        if key in ours and (found := matcher.compare(ours[key], condition)):
            parts += found[0]
            regressed.append(found[1])
    rows = table.stacked(parts, TABLE)
    if rows.is_empty():
        raise SpecError(
            f"{first.name} and {second.name} cannot be compared. {' '.join(dict.fromkeys(remarks))}"
        )
    adjusted = pl.Series(proportions.holm(rows["p_value"].to_numpy()), nan_to_null=True)
    harm = pl.when(pl.col("direction") == "higher").then(-pl.col("difference")).otherwise("difference")
    regression = ((harm > 0) & (adjusted < 1 - questions.ci.level)).fill_null(False)
    rows = rows.with_columns(p_holm=adjusted, regression=regression)
    blind = bool(ours.keys() - theirs.keys()) or any(_suspicions(second))
    lost = table.stacked(regressed, REGRESSED)
    return Comparison(first.name, second.name, rows, lost, list(dict.fromkeys(remarks)), blind)


def _parties(
    a: StoredRun, b: StoredRun, model_a: str | None, model_b: str | None, questions: Questions
) -> tuple[_Party, _Party]:
    in_a, in_b = ([model.name for model in run.manifest.models] for run in (a, b))
    one_run = a.folder.location == b.folder.location
    if one_run and len(in_a) == 2:
        model_a = model_a or next(name for name in in_a if name != model_b)
        model_b = model_b or next(name for name in in_b if name != model_a)
    model_a, model_b = _model(a, model_a, in_a, model_b), _model(b, model_b, in_b, model_a)
    names = [model_a, model_b]
    if model_a == model_b and not one_run:
        places = [run.folder.location for run in (a, b)]
        short = [place.rpartition("/")[2] for place in places]
        names = [f"{model_a} in {place}" for place in (short if short[0] != short[1] else places)]
    return _Party(Reader(a, questions), model_a, names[0]), _Party(Reader(b, questions), model_b, names[1])


def _model(run: StoredRun, wanted: str | None, known: list[str], other: str | None) -> str:
    wanted = wanted or (known[0] if len(known) == 1 else other if other in known else None)
    if wanted is None:
        raise SpecError(f"{run.folder.location} has several models: {some(known)}. Name the one to compare.")
    if wanted not in known:
        raise SpecError(f'{run.folder.location} has no model "{wanted}".{suggest(wanted, known)}')
    return wanted


def _title(condition: Condition) -> str:
    return f"{condition.algorithm} {level_name(condition.level)}".strip()


def _unmatched(
    party: _Party, own: dict[tuple[object, ...], Condition], other: dict[tuple[object, ...], Condition]
) -> Iterator[str]:
    alike = {key[:2] for key in other}
    alone = [(key, condition) for key, condition in own.items() if key not in other]
    if absent := [_title(c) for key, c in alone if key[:2] not in alike]:
        yield f"Only {party.name} ran {some(absent)}."
    if differing := [_title(c) for key, c in alone if key[:2] in alike]:
        yield f"The settings differ for {some(differing)}."


def _suspicions(party: _Party) -> Iterator[str]:
    for finding in party.reader.run.manifest.findings:
        if finding.suspect and finding.model == party.model:
            yield f"An attack on {party.name} is suspect ({finding.check}), so its figures may flatter it."


@dataclass(frozen=True)
class _Matcher:
    first: _Party
    second: _Party
    remarks: list[str]
    _shared: dict[tuple[str, str], tuple[np.ndarray, np.ndarray]]

    def shared(self, ours: Condition, theirs: Condition) -> tuple[np.ndarray, np.ndarray]:
        """The positions, on either side, of the samples that both have."""
        key = ours.samples, theirs.samples
        if key not in self._shared:
            identity = ["sample_id", "_digest", "label"]
            left = self.first.reader.run.samples(ours).select(identity).with_row_index("a")
            right = self.second.reader.run.samples(theirs).select(identity).with_row_index("b")
            found = left.join(right, on=identity, nulls_equal=True).sort("b")
            differing = left.join(right, on="sample_id").join(found, on="sample_id", how="anti")["sample_id"]
            if len(differing):
                self.remarks.append(
                    f"Same id, but other content or another label, so left out: {some(differing)}."
                )
            for party, samples in ((self.first, left), (self.second, right)):
                if alone := len(samples) - len(found) - len(differing):
                    self.remarks.append(f"{alone:,} samples are only in {party.name}, and are left out.")
            self._shared[key] = found["a"].to_numpy().astype(np.intp), found["b"].to_numpy().astype(np.intp)
        return self._shared[key]

    def metrics(self, ours: Condition, theirs: Condition) -> list[Metric]:
        manifest, questions = self.second.reader.run.manifest, self.second.reader.questions
        paired = self.first.reader.is_paired(ours) and self.second.reader.is_paired(theirs)
        found = []
        for metric in asked.metrics(questions, manifest.task, manifest.labelled):
            trivial = theirs.kind is None and metric.base in measures.AGAINST_CLEAN
            if reason := asked.falsified(metric, ours, questions) or asked.falsified(
                metric, theirs, questions
            ):
                self.remarks.append(reason)
            elif not trivial and not asked.inapplicable(metric, theirs, paired):
                found.append(metric)
        if ours.shortcuts != theirs.shortcuts:
            self.remarks.append(
                f"{theirs.algorithm} ran with other shortcuts, which can itself move the figures a little."
            )
        return found

    def pair(
        self, party: _Party, condition: Condition, metrics: list[Metric], rows: np.ndarray
    ) -> Pair | None:
        scoring = party.reader.scoring(party.model)
        columns = {name for metric in metrics for name in measures.columns(metric, scoring)}
        columns |= {"prediction", "score"} if condition.assessor != WORST_CASE else set()
        pair = party.reader.pair(condition, columns)
        if pair is None:
            self.remarks.append(f"{party.name} has missing outcomes for {_title(condition)}.")
            return None
        size = len(party.reader.run.samples(condition))
        return pair.take(np.concatenate([rows + draw * size for draw in range(condition.repeats)]))

    def compare(self, ours: Condition, theirs: Condition) -> tuple[list[pl.DataFrame], pl.DataFrame] | None:
        reader, (rows_a, rows_b) = self.second.reader, self.shared(ours, theirs)
        metrics = self.metrics(ours, theirs)
        if not len(rows_a) or not metrics:
            return None
        pair_a, pair_b = (
            self.pair(self.first, ours, metrics, rows_a),
            self.pair(self.second, theirs, metrics, rows_b),
        )
        if pair_a is None or pair_b is None:
            return None
        samples, parts = reader.run.samples(theirs)[rows_b], []
        measured = {metric: self.measure(metric, pair_a, pair_b) for metric in metrics}
        for by in slices.asked(reader.questions):
            if reader.slicings(theirs, by):
                slicing = slices.cut(
                    samples, by, reader.run.manifest.class_names, reader.questions.cluster_by, theirs.repeats
                )
                parts += [
                    _rows(reader, theirs, metric, *sides, slicing) for metric, sides in measured.items()
                ]
        scored = next((metric for metric, (a, _) in measured.items() if a.scores is not None), None)
        harm = _harm(scored, *measured[scored]) if scored else _harm_of_sets(reader, pair_a, pair_b)
        return parts, _regressed(samples, pair_a, pair_b, np.flatnonzero(harm > 0))

    def measure(self, metric: Metric, pair_a: Pair, pair_b: Pair) -> tuple[Measured, Measured]:
        a = measures.measure(metric, pair_a, self.first.reader.scoring(self.first.model))[1]
        b = measures.measure(metric, pair_b, self.second.reader.scoring(self.second.model))[1]
        counted = both(a.counted, b.counted)
        return replace(a, counted=counted), replace(b, counted=counted)


def _harm(metric: Metric, a: Measured, b: Measured) -> np.ndarray:
    """How much worse b is on each row."""
    with np.errstate(invalid="ignore"):
        change = np.asarray(b.scores, float) - np.asarray(a.scores, float)
    change = change if a.counted is None else np.where(a.counted, change, 0)
    return -change if metric.direction == "higher" else change


def _harm_of_sets(reader: Reader, pair_a: Pair, pair_b: Pair) -> np.ndarray:
    """Where no metric scores single samples: a lost answer, a larger error, or an active ranked lower."""
    a, b = pair_a.perturbed, pair_b.perturbed
    label = b.numbers("label")
    if reader.run.manifest.task == "regression":
        harm = np.abs(b.numbers("prediction") - label) > np.abs(a.numbers("prediction") - label)
    elif reader.run.manifest.task == "ranking":
        harm = (label > 0) & (b.frame["score"].rank().to_numpy() < a.frame["score"].rank().to_numpy())
    else:
        harm = a.flag("right") & ~b.flag("right")
    return np.asarray(harm | (b.failed & ~a.failed))


def _rows(
    reader: Reader, condition: Condition, metric: Metric, a: Measured, b: Measured, slicing: slices.Slicing
) -> pl.DataFrame:
    precision = reader.precision(condition)
    found = figures(metric, a, b, slicing, precision)
    before, difference = found.clean, -found.drop if metric.direction == "higher" else found.drop
    if b.summary in ("median", "max"):
        before = figures(metric, None, a, slicing, precision).value.estimate
    columns = table.naming(condition) | {
        "slice": slicing.name,
        "slice_value": slicing.values,
        "metric": metric.name,
        "direction": metric.direction,
        "n": found.n,
        "a": before,
        "b": found.value.estimate,
        "difference": np.where(
            np.isnan(difference.estimate), found.value.estimate - before, difference.estimate
        ),
        "difference_low": difference.low,
        "difference_high": difference.high,
        "p_value": difference.p_value,
    }
    if b.scores is not None:
        harm = _harm(metric, a, b).reshape(slicing.repeats, -1).sum(axis=0)
        harm = np.tile(harm, slicing.repeats)
        columns |= {"worse": slicing.count_samples(harm > 0), "better": slicing.count_samples(harm < 0)}
    return table.rows(TABLE, len(slicing), columns).filter(pl.col("n") > 0)


def _regressed(samples: pl.DataFrame, pair_a: Pair, pair_b: Pair, rows: np.ndarray) -> pl.DataFrame:
    rows = rows[np.unique(rows % len(samples), return_index=True)[1]]
    found = samples[rows % len(samples)].select("sample_id", pl.col("label").cast(pl.String))
    if pair_b.condition.assessor != WORST_CASE:
        found = found.with_columns(
            prediction_a=pair_a.perturbed.frame["prediction"][rows].cast(pl.String),
            prediction_b=pair_b.perturbed.frame["prediction"][rows].cast(pl.String),
        )
    return table.rows(REGRESSED, len(rows), table.naming(pair_b.condition)).with_columns(found.get_columns())
