"""From concerns in plain words to the catalog's algorithms."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, get_args

from rsweep import catalog
from rsweep.catalog import Algorithm, Kind, Modality
from rsweep.catalog.metrics import Task
from rsweep.errors import SpecError, suggest
from rsweep.spec.places import shown

# Other words for the catalog's concerns. A word may stand under several; the data type then decides.
_SYNONYMS = {
    "lighting": "light, illumination, brightness, bright, dark, darkness, night, low light, exposure, "
    "contrast, glare, shadow, luminosity, gamma",
    "blur": "blurry, blurred, focus, out of focus, defocus, motion, motion blur, shake, vibration",
    "weather": "fog, mist, haze, snow, rain, frost, outdoor",
    "geometry": "geometric, rotation, tilt, angle, viewpoint, perspective, translation, shift, scale, zoom, "
    "crop, pose, position, flip",
    "sensor noise": "noise, noisy, sensor, grain, iso, camera noise",
    "noise": "noisy, sensor, sensor noise",
    "compression": "jpeg, jpg, codec, bandwidth, artefact, artifact",
    "resolution": "low resolution, pixelation, downscaling, distance",
    "occlusion": "occluded, covered, hidden, dirt, obstruction, masking, missing data",
    "colour": "color, saturation, white balance, channel",
    "adversarial": "attack, attacker, adversary, adversarial attack, adversarial example, security, evasion",
    "evasion": "adversarial, attack, attacker, security, spam, homoglyph",
    "typos": "spelling, misspelling, typing, keyboard, noise",
    "formatting": "format, case, whitespace, punctuation",
    "prompt": "template, wording",
    "length": "truncation",
    "missing data": "missing, missing value, gap, incomplete, masking, dropout",
    "measurement": "measurement error, rounding",
    "mutation": "variant, substitution, snp",
    "sequencing errors": "sequencing, read error, indel, noise",
    "strand": "reverse complement, orientation",
    "notation": "smiles, representation, spelling",
    "preparation": "tautomer, protonation, salt, standardisation, standardization",
    "stereochemistry": "stereo, chirality",
    "conformation": "conformer, pose, geometry",
    "precision": "quantisation, quantization, fp16, bf16, int8",
    "deployment": "inference, hardware, export, implementation",
}
_TASKS = {
    "classification": "classifier, classify, binary, multiclass, binary classification, image classification",
    "regression": "regressor",
    "ranking": "screening, virtual screening, retrieval",
    "generation": "text generation, llm",
}
_MODALITIES = {
    "image": "photo, picture, vision",
    "text": "nlp, language, sentence",
    "tabular": "table",
    "dna": "genome, genomic, nucleotide",
    "protein": "peptide",
    "molecule": "smiles, chemistry, compound",
    "structure": "pdb",
    "alignment": "msa",
}
_USUAL_FOR_IMAGES = ("lighting", "blur", "sensor noise", "compression")
_NOT_PLAINLY_IMAGES = (".csv", ".tsv", ".jsonl", ".xlsx", ".txt", ".fa", ".fasta", ".faa", ".fna", ".smi")


@dataclass(frozen=True)
class Choice:
    task: Task
    modality: Modality
    algorithms: Mapping[str, Sequence[Algorithm]]  # by concern; each algorithm stands under one only


def choose(words: Sequence[str], task: str, modality: str | None, data: str | None = None) -> Choice:
    """The algorithms for some concerns. Without any, the usual ones for the data type."""
    words = [word for text in words for word in re.split(r"[,;]| and ", text) if word.strip()]
    problem: Task = _one_of(task, _TASKS, "--task")
    kind: Modality = (
        _one_of(modality, _MODALITIES, "--modality") if modality else _guess_modality(words, problem, data)
    )
    offered = _offered(problem, kind)
    concerns = [concern for word in words for concern in _concerns(word, offered, problem, kind)]
    if not words:
        usual = [name for name, rows in offered.items() if kind in rows[0].modalities and not rows[0].attack]
        concerns = list(_USUAL_FOR_IMAGES) if kind == "image" else usual
    chosen: dict[str, list[Algorithm]] = {}
    for concern in dict.fromkeys(concerns):
        if rows := [row for row in offered[concern] if not any(row in seen for seen in chosen.values())]:
            chosen[concern] = rows
    return Choice(problem, kind, chosen)


def _offered(task: Task, modality: Modality) -> dict[str, list[Algorithm]]:
    offered: dict[str, list[Algorithm]] = {}
    # Levels in natural units come before severities, so the starter requirement is in the user's terms.
    for row in sorted(catalog.algorithms().values(), key=lambda row: row.family == "imagecorruptions"):
        needs = "classification" if row.kind.is_attack else "ranking" if row.kind is Kind.SCREENING else task
        if needs == task and not row.unavailable and modality in (row.modalities or (modality,)):
            for concern in row.concerns:
                offered.setdefault(concern, []).append(row)
    return offered


def _concerns(word: str, offered: Mapping[str, object], task: Task, modality: Modality) -> list[str]:
    if meant := _meant(word, {name: _SYNONYMS.get(name, "") for name in offered}):
        return meant
    everywhere = {
        name: _SYNONYMS.get(name, "") for row in catalog.algorithms().values() for name in row.concerns
    }
    near = "" if _meant(word, everywhere) else suggest(word, offered)
    raise SpecError(
        f"--concern: nothing tests {shown(word.strip())} for {task} on {modality} data."
        f"{near if 'Did you' in near else ''} The concerns for it are: {', '.join(offered)}."
    )


def _guess_modality(words: Sequence[str], task: Task, data: str | None) -> Modality:
    name = (data or "").lower().removesuffix(".gz")
    if name.endswith(".sdf"):
        return "molecule"
    fitting = [
        modality
        for modality in get_args(Modality)
        if all(_meant(w, {name: _SYNONYMS.get(name, "") for name in _offered(task, modality)}) for w in words)
    ]
    if len(fitting) == 1:
        return fitting[0]
    if not fitting:
        return "text" if task == "generation" else "image"  # the error then names the concern
    if task == "generation" and "text" in fitting:
        return "text"
    if "image" in fitting and not name.endswith(_NOT_PLAINLY_IMAGES):
        return "image"
    raise SpecError(f"--modality: say what the data is: {', '.join(fitting)}.")


def _one_of(word: str, names: Mapping[str, str], option: str) -> Any:
    if meant := _meant(word, names):
        return meant[0]
    raise SpecError(f"{option}: no {shown(word)}.{suggest(word, names)}")


def _meant(word: str, names: Mapping[str, str]) -> list[str]:
    """The name that a word is; else those of which it is a synonym."""
    stem = _stem(word)
    return [name for name in names if _stem(name) == stem] or [
        name for name, others in names.items() if others and stem in map(_stem, others.split(","))
    ]


def _stem(word: str) -> str:
    return re.sub(r"[\s_-]+", " ", word.strip().lower()).removesuffix("s")
