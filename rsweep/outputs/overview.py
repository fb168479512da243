"""What there is to say about a run, and the few rows that stand for thousands."""

import math
from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import polars as pl

from rsweep import analysis
from rsweep.catalog import Level, Levels
from rsweep.outputs import words
from rsweep.outputs.words import Row
from rsweep.spec import redact
from rsweep.spec.types import Interval, Questions
from rsweep.store.manifest import CLEAN, Condition, Manifest
from rsweep.store.outcomes import Status
from rsweep.store.stored import StoredRun

LADDER = ("model", "assessor", "algorithm")
CONDITION = (*LADDER, "level", "level_name")
VERDICTS = ("violated", "inconclusive", "satisfied")  # worst first
_SPREADS = {"level": "level_name", "slice value": "slice_value"}
_OUTCOMES = {
    "satisfied": "meets every requirement",
    "violated": "does not meet the requirements",
    "inconclusive": "not shown to meet the requirements",
    "incomplete": "no decision, because the run is incomplete",
    "no requirements": "no requirement was set",
}
POLICIES = {
    "wrong": "failed samples count as wrong",
    "exclude": "failed samples are excluded",
    "abort": "any failed sample stops the run",
}


@dataclass(frozen=True)
class Decision:
    """One requirement for one model and algorithm, over all its levels and slice values."""

    worst: Row
    rows: list[Row]  # worst first
    ladder: list[Condition]  # empty for the worst case of several attacks

    @property
    def verdict(self) -> str:
        return str(self.worst["verdict"])

    @property
    def tally(self) -> str:
        return tally([row["verdict"] for row in self.rows])

    @property
    def asks(self) -> str:
        where = "" if self.worst["slice"] == "all" else f", in every {words.plain(self.worst['slice'])}"
        return words.rule_text(self.worst) + where

    @property
    def tolerated(self) -> str:
        """The harshest level that holds in every slice value."""
        rows = (row for row in self.rows if row["level_name"] == self.worst["level_name"])
        found = {words.level_of(row, "tolerated_level") for row in rows}
        return "none" if None in found else words.level_text(min(found, key=self._harshness))

    @property
    def spread(self) -> str:
        """The verdicts that the worst one stands for; empty if there are no others."""
        if len(self.rows) == 1:
            return ""
        by = [word for word, name in _SPREADS.items() if len({row[name] for row in self.rows}) > 1]
        return f"By {' and '.join(by)}: {self.tally}."

    @property
    def open_ends(self) -> str:
        """What would settle an open verdict, and the levels that the tolerated one says nothing of."""
        needed, untested, said = self.worst["samples_needed"], self.worst["untested_levels"], []
        if needed and self.verdict == "inconclusive":
            where = "" if self.worst["slice"] == "all" else " of that slice"
            said.append(f"About {needed:,} samples{where} would probably settle it.")
        if untested and self.tolerated != "none":
            said.append(f"Not tested: {untested}.")
        return " ".join(said)

    def _harshness(self, level: Level) -> float:
        levels, order = self.ladder[0].levels if self.ladder else None, [c.level for c in self.ladder]
        if levels and not levels.ordered:
            return order.index(level) if level in order else 0
        return (levels or Levels("", ())).harshness(level)


@dataclass(frozen=True)
class Failures:
    """The samples of one condition that failed in one way."""

    condition: Condition
    status: str
    count: int
    total: int
    sample_id: str  # the first of them
    detail: str


@dataclass(frozen=True)
class Overview:
    """Each part is worked out when it is first asked for."""

    stored: StoredRun
    questions: Questions
    _clean_rows: dict[Interval, dict[tuple[str, str], Row]] = field(default_factory=dict, repr=False)

    @cached_property
    def results(self) -> pl.DataFrame:
        return analysis.results(self.stored, self.questions)

    @cached_property
    def verdicts(self) -> pl.DataFrame:
        return analysis.verdicts(self.stored, self.questions)

    @cached_property
    def missing(self) -> list[Condition]:
        return analysis.missing(self.stored)

    @property
    def manifest(self) -> Manifest:
        return self.stored.manifest

    @property
    def complete(self) -> bool:
        return self.manifest.state == "complete" and not self.missing and not self.manifest.set_aside

    @property
    def metrics(self) -> list[str]:
        return self.whole["metric"].unique(maintain_order=True).to_list()

    @cached_property
    def whole(self) -> pl.DataFrame:
        """The results on all samples."""
        return self.results.filter(pl.col("slice") == "all")

    @cached_property
    def perturbed(self) -> pl.DataFrame:
        return self.whole.filter(pl.col("assessor") != CLEAN)

    @cached_property
    def sliced(self) -> pl.DataFrame:
        return self.results.filter(pl.col("slice") != "all", pl.col("assessor") != CLEAN)

    @cached_property
    def decisions(self) -> list[Decision]:
        """Worst first."""
        groups: dict[tuple[Any, ...], list[Row]] = {}
        for row in self.verdicts.iter_rows(named=True):
            groups.setdefault(tuple(row[name] for name in ("requirement", *LADDER)), []).append(row)
        ranked = {key: sorted(rows, key=_badness) for key, rows in groups.items()}
        found = [Decision(rows[0], rows, self.ladders.get(key[1:], [])) for key, rows in ranked.items()]
        return sorted(found, key=lambda decision: VERDICTS.index(decision.verdict))

    @cached_property
    def ladders(self) -> dict[tuple[str, ...], list[Condition]]:
        """By model, assessor and algorithm."""
        found: dict[tuple[str, ...], list[Condition]] = {}
        for c in self.manifest.conditions:
            if c.kind:
                found.setdefault((c.model, c.assessor, c.algorithm), []).append(c)
        return found

    @cached_property
    def required(self) -> set[tuple[str, str, Level]]:
        """The assessor, algorithm and level that each decision turns on."""
        return {(d.worst["assessor"], d.worst["algorithm"], words.level_of(d.worst)) for d in self.decisions}

    def standing(self, model: str) -> str:
        """A model's worst verdict. An incomplete run satisfies nothing."""
        found = [d.verdict for d in self.decisions if d.worst["model"] == model]
        if not self.complete and "violated" not in found:
            return "incomplete"
        return min(found, key=VERDICTS.index, default="no requirements")

    def decision_text(self, model: str) -> str:
        return _OUTCOMES[self.standing(model)]

    def tally(self, model: str) -> str:
        return tally([d.verdict for d in self.decisions if d.worst["model"] == model])

    def outcome(self, model: str) -> str:
        """A model's standing, and the count behind it."""
        counted = self.tally(model)
        return self.decision_text(model) + (f" ({counted})" if counted else "")

    def clean(self, model: str, metric: str) -> float | None:
        row = self.clean_rows(None).get((model, metric))
        return None if row is None else row["value"]

    def clean_rows(self, ci: Interval | None) -> dict[tuple[str, str], Row]:
        """The clean pass by model and metric. The results hold its value, but not its interval."""
        ci = ci or self.questions.ci
        if ci not in self._clean_rows:
            passes = tuple(c for c in self.manifest.conditions if c.kind is None)
            alone = replace(self.stored, manifest=self.manifest.model_copy(update={"conditions": passes}))
            asked = self.questions.model_copy(update={"slices": [], "requirements": [], "ci": ci})
            rows = analysis.results(alone, asked).iter_rows(named=True)
            self._clean_rows[ci] = {(row["model"], row["metric"]): row for row in rows}
        return self._clean_rows[ci]

    def notes(self, rows: pl.DataFrame) -> list[str]:
        return list(dict.fromkeys(filter(None, rows["note"])))

    def key_levels(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Of each ladder, the last level and any that a requirement names."""
        last = rows.select(pl.struct(*LADDER, "metric").is_last_distinct()).to_series()
        named = [
            (row["assessor"], row["algorithm"], words.level_of(row)) in self.required
            for row in rows.iter_rows(named=True)
        ]
        return rows.filter(last | pl.Series(named, dtype=pl.Boolean))

    def worst_slices(self) -> pl.DataFrame:
        """For each ladder and metric, the slice value that surely drops most: a tiny one does not win."""
        rows = self.sliced.drop_nulls("drop")
        ranked = rows.sort("drop_low", "drop", descending=True, nulls_last=True, maintain_order=True)
        return ranked.unique([*LADDER, "metric"], keep="first", maintain_order=True)

    @cached_property
    def failures(self) -> list[Failures]:
        """Only the conditions with failures, and their clean passes, are read again."""
        rows = self.whole.filter(pl.col("failures") > 0).iter_rows(named=True)
        failing = {(*(row[name] for name in LADDER), words.level_of(row)) for row in rows}
        models = {key[0] for key in failing}
        return [
            found
            for c in self.manifest.conditions
            if (c.model, c.assessor, c.algorithm, c.level) in failing
            or (c.kind is None and c.model in models)
            for found in _failures(self.stored, c)
        ]

    def incompleteness(self) -> str | None:
        if self.complete:
            return None
        causes = []
        if self.manifest.state in ("running", "stopped"):
            causes.append("it was stopped" if self.manifest.state == "stopped" else "it has not finished")
        if self.missing:
            causes.append(f"outcomes are missing for {words.count(len(self.missing), 'condition')}")
        if self.manifest.set_aside:
            causes.append(f"{words.count(len(self.manifest.set_aside), 'shard')} kept failing")
        because = f": {'; '.join(causes)}" if causes else ""
        return f"This run is incomplete{because}. Give the same `rsweep run` command again to finish it."

    def method(self) -> str:
        ci = self.questions.ci
        own = " unless an assessor sets its own" if any(c.ci for c in self.manifest.conditions) else ""
        return f"{ci.level * 100:g}% intervals{own}; {POLICIES[self.questions.failure_policy]}"

    def size(self) -> str:
        manifest = self.manifest
        conditions = {(c.assessor, c.algorithm, c.level) for c in manifest.conditions if c.kind}
        samples = manifest.sample_sets[manifest.conditions[0].samples].size
        parts = (len(manifest.models), "model"), (samples, "sample"), (len(conditions), "condition")
        return ", ".join(words.count(*part) for part in parts)


def tally(verdicts: list[str]) -> str:
    counts = Counter(verdicts)
    return ", ".join(f"{counts[word]:,} {word}" for word in VERDICTS if counts[word])


def _badness(row: Row) -> tuple[int, bool, float]:
    found = row["estimate"]
    margin = math.inf if found is None else -found if row["rule"].startswith("max") else found
    return VERDICTS.index(row["verdict"]), not row["worst_slice"], margin


def _failures(stored: StoredRun, condition: Condition) -> list[Failures]:
    cells = stored.read(condition, ["sample_id", "status", "detail"])
    if cells is None:
        return []
    kinds = cells.filter(pl.col("status") != Status.OK.value).group_by("status", maintain_order=True)
    counted = kinds.agg(pl.len(), pl.first("sample_id"), pl.first("detail").fill_null(""))
    return [
        Failures(condition, status, n, len(cells), first, redact(why))
        for status, n, first, why in counted.iter_rows()
    ]
