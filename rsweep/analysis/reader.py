"""Reads a run one condition at a time, and remembers a few bits of each outcome.

Those bits answer accuracy, the worst case, mCE and which cells exist, so a report reads each file once.
"""

import weakref
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from rsweep.analysis import screening, slices, worst_case
from rsweep.analysis.bands import Precision
from rsweep.analysis.measures import Scoring
from rsweep.analysis.pairs import FAILURES, Pair, Side
from rsweep.analysis.slices import Slice, Slicing
from rsweep.catalog import Kind
from rsweep.errors import RunError, SpecError, some
from rsweep.spec.types import Questions
from rsweep.store.manifest import WORST_CASE, Condition
from rsweep.store.outcomes import How, Status
from rsweep.store.stored import StoredRun

_FLAGGED = ("correct", "changed", "status", "how")
_Flags = dict[tuple[object, ...], pl.DataFrame]
_FLAGS: dict[int, _Flags] = {}


def missing(run: StoredRun) -> list[Condition]:
    """The conditions with a cell that is absent or damaged."""
    reader = Reader(run, Questions())
    return [condition for condition in run.manifest.conditions if reader.read(condition) is None]


@dataclass(frozen=True)
class Reader:
    run: StoredRun
    questions: Questions
    _clean: dict[tuple[str, frozenset[str]], pl.DataFrame | None] = field(default_factory=dict)
    _slicings: dict[tuple[str, Slice, int], Slicing] = field(default_factory=dict)
    _draws: dict[str, pl.Series] = field(default_factory=dict)

    def scoring(self, model: str) -> Scoring:
        manifest = self.run.manifest
        classes = manifest.model(model).classes if manifest.task == "classification" else None
        return Scoring(classes, self.questions.confident_above)

    def precision(self, condition: Condition) -> Precision:
        ci = condition.ci or self.questions.ci
        return Precision(1 - ci.level, ci.method, self.run.manifest.seed)

    def is_paired(self, condition: Condition) -> bool:
        return condition.samples == self.run.manifest.clean(condition.model).samples

    def slicings(self, condition: Condition, by: Slice) -> tuple[Slicing, Slicing | None] | None:
        """The slicing of a condition, and of the clean pass if that has other samples.

        None if it is an unpaired shift that lacks the columns.
        """
        if self.is_paired(condition):
            return self._slicing(condition, by), None
        clean = self._slicing(self.run.manifest.clean(condition.model), by)
        grouped = self.questions.cluster_by
        if grouped and grouped not in self.run.samples(condition).columns:
            raise SpecError(f'cluster_by: the data of {condition.assessor} has no column "{grouped}".')
        try:
            return self._slicing(condition, by), clean
        except SpecError:
            return None

    def pair(self, condition: Condition, columns: Iterable[str] = ()) -> Pair | None:
        """A condition beside its clean pass; None if a cell of either is missing."""
        clean = self._clean_pass(condition.model, frozenset(columns))
        if clean is None:
            return None
        exclude = self.questions.failure_policy == "exclude"
        if condition.kind is Kind.SCREENING:
            return self._screened(condition, clean, exclude)
        if condition.assessor == WORST_CASE:
            return self._worst_case(condition, clean, exclude)
        frame = clean if condition.kind is None else self.read(condition, columns)
        if frame is None:
            return None
        if not self.is_paired(condition):
            note = "unpaired: the shifted samples are not the clean ones"
            return Pair(condition, Side(clean), Side(frame), False, exclude, note)
        return Pair(condition, Side(pl.concat([clean] * condition.repeats)), Side(frame), True, exclude)

    def read(self, condition: Condition, columns: Iterable[str] = ()) -> pl.DataFrame | None:
        """The frame of a `Side`."""
        abstain_below = self.questions.abstain_below
        extra = {*columns, *(() if abstain_below is None else ("confidence",))}
        frame = self._stored(condition, sorted(extra))
        if frame is None:
            return None
        if self.questions.failure_policy == "abort" and frame["failed"].any():
            raise self._aborted(condition)
        abstained = pl.lit(False) if abstain_below is None else pl.col("confidence") < abstain_below
        return frame.with_columns(
            label=pl.concat([self.run.samples(condition)["label"]] * condition.repeats),
            abstained=abstained.fill_null(False),
            right=(pl.col("correct") & ~abstained).fill_null(False),
        )

    def chosen(self, condition: Condition, failed: pl.Series) -> np.ndarray:
        """The samples that a screening change keeps."""
        samples = self.run.samples(condition)
        if condition.samples not in self._draws:
            self._draws[condition.samples] = screening.draws(samples["sample_id"], self.run.manifest.seed)
        return screening.choose(
            condition, samples.with_columns(_failed=failed, _draw=self._draws[condition.samples])
        )

    def _stored(self, condition: Condition, columns: list[str]) -> pl.DataFrame | None:
        known = _remembered(self.run)
        level = condition.level if condition.shortcuts == "threshold" else None
        key = condition.model, condition.key, condition.samples, level
        if key in known and not columns:
            return known[key]
        frame = self.run.read(condition, [*columns, *(() if key in known else _FLAGGED)])
        if frame is None:
            return None
        if key not in known:
            known[key] = _flags(frame)
        return known[key].with_columns(frame[name] for name in columns if name in frame.columns)

    def _clean_pass(self, model: str, columns: frozenset[str]) -> pl.DataFrame | None:
        if (model, columns) not in self._clean:
            if len(self._clean) >= 3:
                self._clean.clear()
            self._clean[model, columns] = self.read(self.run.manifest.clean(model), columns)
        return self._clean[model, columns]

    def _slicing(self, condition: Condition, by: Slice) -> Slicing:
        key = condition.samples, by, condition.repeats
        if key not in self._slicings:
            samples, names = self.run.samples(condition), self.run.manifest.class_names
            self._slicings[key] = slices.cut(samples, by, names, self.questions.cluster_by, condition.repeats)
        return self._slicings[key]

    def _screened(self, condition: Condition, clean: pl.DataFrame, exclude: bool) -> Pair:
        chosen = self.chosen(condition, clean["failed"])
        last = condition.algorithm == "screening.failed_scores" and condition.level == "last"
        frame = clean.with_columns(changed=pl.col("failed") if last else pl.Series(~chosen))
        side = Side(frame, chosen, "last" if last else "worst")
        return Pair(condition, Side(clean), side, True, exclude and not last)

    def _worst_case(self, condition: Condition, clean: pl.DataFrame, exclude: bool) -> Pair | None:
        parts = []
        for member in worst_case.members(self.run.manifest, condition):
            if (frame := self.read(member)) is None:
                return None
            parts.append((member, frame))
        absent = worst_case.absent(self.run.manifest, condition)
        note = f"not run at this eps: {some(absent)}" if absent else ""
        return Pair(
            condition, Side(clean), Side(worst_case.combine(condition, clean, parts)), True, exclude, note
        )

    def _aborted(self, condition: Condition) -> RunError:
        frame = self.run.read(condition, ["sample_id", "status", "detail"])
        assert frame is not None
        failed = frame.filter(pl.col("status") != Status.OK.value).unique("sample_id", maintain_order=True)
        _, status, detail = failed.select("sample_id", "status", "detail").row(0)
        return RunError(
            f"failure_policy is abort, and samples failed for {condition.model} under {condition.assessor}: "
            f"{some(failed['sample_id'])}. The first is {status}{f' ({detail})' if detail else ''}. "
            "Mend them, or set failure_policy to wrong or exclude."
        )


def _remembered(run: StoredRun) -> _Flags:
    if id(run) not in _FLAGS:
        _FLAGS[id(run)] = {}
        weakref.finalize(run, _FLAGS.pop, id(run))
    return _FLAGS[id(run)]


def _flags(frame: pl.DataFrame) -> pl.DataFrame:
    failed = frame["status"] != Status.OK.value
    kinds = {kind: frame["status"] == kind if failed.any() else failed for kind in FAILURES}
    return frame.select(
        "correct", "changed", failed=failed, inferred=pl.col("how") == How.INFERRED.value, **kinds
    )
