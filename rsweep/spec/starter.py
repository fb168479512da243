"""The commented spec that `rsweep init` writes."""

import json
import os
import re
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from rsweep.catalog import Algorithm, Level
from rsweep.catalog.metrics import DEFAULT_METRICS, Task
from rsweep.spec import paths
from rsweep.spec.arithmetic import as_written
from rsweep.spec.build import Written
from rsweep.spec.concerns import Choice
from rsweep.spec.ladders import ladder_key
from rsweep.spec.places import At, Places
from rsweep.spec.reading import parse
from rsweep.spec.shapes import fold
from rsweep.spec.types import Spec

# Each is on a scale of its own, so one starting limit suits any data.
_REQUIRED_METRIC: dict[Task, str] = {
    "classification": "accuracy",
    "regression": "spearman",
    "ranking": "auroc",
    "generation": "exact_match",
}


@dataclass(frozen=True)
class Subject:
    """What is to be tested. Paths are relative to the current folder."""

    model: str | None = None
    weights: str | None = None
    data: str | None = None
    labels: str | None = None
    inputs: Sequence[str] = ()
    label: str | None = None


@dataclass(frozen=True)
class _Entry:
    """One assessor of the starter spec."""

    name: str
    rows: Sequence[Algorithm]
    ladder: Sequence[Level]

    @property
    def is_ready(self) -> bool:
        """A ladder of the user's own columns or inputs cannot be proposed."""
        levels = self.rows[0].levels
        return bool(self.ladder) or levels is None or levels.optional


def starter(choice: Choice, subject: Subject, file: Path | None = None) -> str:
    """A spec that loads. Its paths are relative to `file`, or without one to the current folder."""
    folder = (file.parent if file else Path()).resolve()
    entries = _entries(choice, subject)
    metrics = dict.fromkeys([*DEFAULT_METRICS[choice.task], _REQUIRED_METRIC[choice.task]])
    lines = [
        "# rsweep plan THIS_FILE           checks it and estimates the cost",
        "# rsweep run THIS_FILE --out DIR  runs it. Paths below are relative to this file.",
        f"name: {_text(file.stem if file else 'sweep')}",
        f"task: {choice.task}",
        "seed: 0",
        "",
        *_model(choice, subject, folder),
        "",
        *_data(choice, subject, folder),
        "",
        "robustness:",
    ]
    for concern, group in entries.items():
        lines += [f"  # --- {concern} ---", *(line for entry in group for line in _assessor(entry))]
    lines += [
        f"metrics: [{', '.join(metrics)}]",
        "# slices: [COLUMN]  # results for each value of a column of the data, or of `label`",
        "",
        *_requirements(entries, choice.task),
    ]
    text = "\n".join(lines) + "\n"
    Spec.model_validate(Written(parse(text, "init")[0], Places(folder=folder)))
    return text


def _entries(choice: Choice, subject: Subject) -> dict[str, list[_Entry]]:
    entries: dict[str, list[_Entry]] = {}
    taken: set[str] = set()
    for concern, rows in choice.algorithms.items():
        corruptions = [row for row in rows if row.family == "imagecorruptions"]
        groups = [[row] for row in rows if row not in corruptions] + [corruptions] * bool(corruptions)
        for group in groups:
            row = group[0]
            name = fold(concern if group is corruptions else row.name.partition(".")[2])
            name = name if name not in taken else fold(row.name.replace(".", "_"))
            taken.add(name)
            ladder: Sequence[Level] = row.levels.default if row.levels else ()
            ladder = ladder or (subject.inputs if row.name == "tabular.drop_column" else ())
            entries.setdefault(concern, []).append(_Entry(name, group, ladder))
    return entries


def _model(choice: Choice, subject: Subject, folder: Path) -> Iterator[str]:
    source = paths.model_source(subject.model, At(Places(), ("--model",))) if subject.model else ""
    yield "model:"
    if subject.model:
        yield f"  source: {_text(_relative(source, subject.model, folder))}"
    else:
        yield "  source: model.py:build  # fill in: file.py:name, timm:NAME, hf:NAME or a model file"
    if subject.weights:
        yield f"  weights: {_location(subject.weights, '--weights', folder)}"
    if choice.modality == "image" and not source.startswith(("timm:", "torchvision:", "hf:")):
        yield "  # Perturbations see pixels in [0, 1]. If the model expects normalised input, say how:"
        yield "  # mean: [0.485, 0.456, 0.406]"
        yield "  # std: [0.229, 0.224, 0.225]"


def _data(choice: Choice, subject: Subject, folder: Path) -> Iterator[str]:
    is_image = choice.modality == "image"
    yield "data:"
    if subject.data:
        yield f"  source: {_location(subject.data, '--data', folder)}"
    elif is_image:
        yield "  source: images  # fill in: class folders, an .npz file, a folder or a table of samples"
    else:
        yield "  source: test.csv  # fill in: a table of samples, or a FASTA or SDF file"
    if not is_image:
        yield f"  modality: {choice.modality}"
    if subject.inputs:
        columns = ", ".join(map(_text, subject.inputs))
        yield f"  input: {columns if len(subject.inputs) == 1 else f'[{columns}]'}"
    elif not is_image:
        yield "  # input: COLUMN  # what the model reads; a list for several columns"
    if subject.labels:
        is_word = subject.labels == "directory"
        yield "  labels:"
        yield f"    source: {subject.labels if is_word else _location(subject.labels, '--labels', folder)}"
        yield f"    column: {_text(subject.label)}" if subject.label else "    # column: label"
        yield "    # id_column: file"
    elif subject.label or not is_image:
        yield f"  label: {_text(subject.label)}" if subject.label else "  # label: COLUMN"
    yield "  # limit: 200  # a seeded random subset, for a first look"


def _assessor(entry: _Entry) -> Iterator[str]:
    row = entry.rows[0]
    names = ", ".join(row.name for row in entry.rows)
    lines = [f"{entry.name}:", f"  algorithm: {names if len(entry.rows) == 1 else f'[{names}]'}"]
    if row.levels and (entry.ladder or not entry.is_ready):
        ladder = ", ".join(map(_level, entry.ladder)) or "FILL_IN"
        lines += [*_comment(row.levels.meaning, "  "), f"  {ladder_key(row)}: [{ladder}]"]
    if not row.preserves_label:
        caveat = (
            f"Reported as sensitivity until you say why the label stays the same. Caveat: {row.label_note}"
        )
        lines += [*_comment(caveat, "  "), "  # label_preserving: YOUR REASON"]
    about = "; ".join(row.summary for row in entry.rows)
    yield from _comment(about + (f'. Needs the "{row.extra}" extra.' if row.extra else ""), "  ")
    yield from (f"  {'' if entry.is_ready else '# '}{line}" for line in lines)
    yield ""


def _requirements(entries: dict[str, list[_Entry]], task: Task) -> Iterator[str]:
    yield "# Set the level that you expect in use, and the largest drop that you accept there."
    yield "# `rsweep check DIR` gives the verdicts. With `slice: COLUMN`, it must hold for each value."
    yield "requirements:"
    for group in entries.values():
        ready = sorted(
            (entry for entry in group if entry.is_ready), key=lambda e: not e.rows[0].preserves_label
        )
        for entry in ready[:1]:
            level = f" level: {_level(entry.ladder[(len(entry.ladder) - 1) // 2])}," if entry.ladder else ""
            yield f"  - {{assessor: {entry.name},{level} metric: {_REQUIRED_METRIC[task]}, max_drop: 0.05}}"


def _location(given: str, option: str, folder: Path) -> str:
    return _text(_relative(paths.path(given, At(Places(), (option,))), given, folder))


def _relative(resolved: str, given: str, folder: Path) -> str:
    """A path that was typed as a relative one stays so, but seen from the spec."""
    if not Path(resolved).is_absolute() or Path(given).expanduser().is_absolute():
        return resolved
    return Path(os.path.relpath(resolved, folder)).as_posix()


def _level(level: Level) -> str:
    return _text(level) if isinstance(level, str) else as_written(level)


def _text(value: str) -> str:
    """Text as YAML, in quotes unless it is plainly a name or a path."""
    is_plain = re.fullmatch(r"[A-Za-z_./][\w./-]*(:[\w./-]+)?", value) and parse(value, "init")[0] == value
    return value if is_plain else json.dumps(value, ensure_ascii=False)


def _comment(text: str, indent: str) -> list[str]:
    return textwrap.wrap(text, 100, initial_indent=f"{indent}# ", subsequent_indent=f"{indent}# ")
