"""Numbers, levels and users' text as people read them."""

import difflib
import math
import re
from collections.abc import Mapping
from typing import Any

from rsweep.analysis import level_name
from rsweep.catalog import Level
from rsweep.store.manifest import Finding

Row = Mapping[str, Any]
"""One row of the results, the verdicts or a comparison."""

NOTHING = "–"
_SHARE = re.compile(r"accuracy|balanced_accuracy|macro_f1|exact_match|(top|within)_[\d.]+|\w+_(rate|share)")
# Controls move a terminal's cursor, and direction marks make text read as something it is not.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def plain(text: object) -> str:
    """Text on one line, with anything unprintable spelt out."""
    spaced = re.sub(r"[\t\r\n]+", " ", str(text))
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], spaced)


def clip(text: object, most: int) -> str:
    whole = plain(text)
    return whole if len(whole) <= most else whole[: most - 1] + "…"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def slug(text: str, most: int = 40) -> str:
    """Text that is safe as part of a file name."""
    return re.sub(r"[^A-Za-z0-9_]+", "-", text).strip("-")[:most] or "x"


def level_of(row: Row, column: str = "level") -> Level:
    return (row.get(f"{column}_name") or None) if row.get(column) is None else row[column]


def level_text(level: Level) -> str:
    return plain(level_name(level) or NOTHING)


def algorithm_text(algorithm: str) -> str:
    """An algorithm without its library or file: `fog`, `luminosity>gaussian_noise`."""
    return "".join(re.split(r"[.:]", part)[-1] for part in re.split(r"([+>])", plain(algorithm)))


def ladder_text(assessor: str, algorithm: str) -> str:
    short = algorithm_text(algorithm)
    return short if short.lower() == assessor.lower() else f"{plain(assessor)}: {short}"


def condition_text(assessor: str, algorithm: str, level: Level) -> str:
    return ladder_text(assessor, algorithm) + ("" if level is None else f" at {level_text(level)}")


def condition_of(row: Row) -> str:
    return condition_text(row["assessor"], row["algorithm"], level_of(row))


def slice_text(row: Row) -> str:
    return "all samples" if row["slice"] == "all" else plain(f"{row['slice']} = {row['slice_value']}")


def is_share(metric: str) -> bool:
    """Whether a metric is shown in per cent."""
    return _SHARE.fullmatch(metric) is not None


def number(value: float | None, share: bool, unit: str = "") -> str:
    """`unit` follows a share only."""
    if value is None or math.isnan(value):
        return NOTHING
    if math.isinf(value):
        return "∞" if value > 0 else "-∞"
    if share:
        return f"{value * 100:z.1f}{unit}"
    return f"{value:z.3f}" if value == 0 or 0.01 <= abs(value) < 100 else f"{value:.4g}"


def percent(ratio: float | None) -> str:
    return NOTHING if ratio is None or not math.isfinite(ratio) else f"{ratio:.0%}"


def interval(low: float | None, high: float | None, share: bool) -> str:
    return "" if low is None and high is None else f"[{number(low, share)}, {number(high, share)}]"


def estimate(row: Row, column: str, share: bool) -> str:
    """A column with its interval."""
    band = interval(row[f"{column}_low"], row[f"{column}_high"], share)
    return f"{number(row[column], share)} {band}".strip()


def rule_text(verdict: Row) -> str:
    """A requirement's limit in words."""
    metric, limit = plain(verdict["metric"]).replace("_", " "), verdict["limit"]
    share = is_share(verdict["metric"])
    amount = f"{limit * 100:g}" if share else f"{limit:g}"
    return {
        "max_drop": f"{metric} worsens by at most {amount}{' points' if share else ''}",
        "min_retention": f"{metric} keeps at least {limit * 100:g}% of its clean value",
        "min_value": f"{metric} is at least {amount}{'%' if share else ''}",
        "max_value": f"{metric} is at most {amount}{'%' if share else ''}",
    }[verdict["rule"]]


def finding_title(finding: Finding) -> str:
    subject = [finding.model, finding.assessor, finding.algorithm]
    effect = " (the attack may be too weak, so it satisfies no requirement)" if finding.suspect else ""
    return plain(f"{', '.join(filter(None, subject))}: {finding.check.replace('_', ' ')}{effect}")


def marked(before: object, after: object, most: int = 300) -> list[tuple[str, bool]]:
    """`after` in pieces, each with whether it differs from `before`. A long text starts near a change."""
    old, new = str(before), str(after)
    same = next((i for i, pair in enumerate(zip(old, new, strict=False)) if pair[0] != pair[1]), 0)
    start = max(0, same - 40) if max(len(old), len(new)) > most else 0
    old, new, goes_on = old[start : start + most], new[start : start + most], len(new) > start + most
    steps = difflib.SequenceMatcher(None, old, new, autojunk=False).get_opcodes()
    pieces = [(plain(new[low:high]), kind != "equal") for kind, _, _, low, high in steps if high > low]
    return [("…", False)] * bool(start) + pieces + [("…", False)] * goes_on
