"""A run in 80 columns. Users' text is never read as markup, and cannot move the cursor."""

import polars as pl
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from rsweep.outputs import words
from rsweep.outputs.comparison import Compared
from rsweep.outputs.overview import LADDER, Overview
from rsweep.spec import redact

STYLES = {"satisfied": "bold green", "violated": "bold red", "inconclusive": "bold yellow"}
_MOST_ROWS, _MOST_NOTES, _MOST_CLAIMS = 160, 10, 20


def console() -> Console:
    return Console(markup=False, emoji=False, highlight=False)


def say(out: Console, text: str, style: str = "", indent: int = 0) -> None:
    for line in Text(words.plain(text), style).wrap(out, max(20, out.width - indent)):
        line.rstrip()
        out.print(Text(" " * indent) + line, soft_wrap=True)


def heading(out: Console, text: str) -> None:
    out.line()
    say(out, text, "bold")


def table(*headings: str, text_columns: int = 1) -> Table:
    """Text on the left, which folds; numbers on the right, which seldom do."""
    made = Table(
        box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0), header_style="dim"
    )
    for position, name in enumerate(headings):
        if position < text_columns:
            made.add_column(Text(name), overflow="fold")
        else:
            made.add_column(name, justify="right", no_wrap=True)
    return made


def add(made: Table, *cells: str, style: str = "") -> None:
    made.add_row(*(Text(words.plain(cell), style) for cell in cells))


def put(out: Console, made: Table) -> None:
    """Where the numbers leave the text no room, intervals go on a second line. No digit is ever cut."""
    needed = sum(max(len(str(cell)) for cell in (one.header, *one.cells)) + 2 for one in made.columns) - 2
    if needed > out.width:  # narrower gaps read better than folded names
        made.padding = (0, 0, 0, 0)
    numbers = [column for column in made.columns if column.no_wrap]
    widths = [max(len(str(cell)) for cell in (column.header, *column.cells)) + 2 for column in numbers]
    if sum(widths) > out.width - 10:
        for column, width in zip(numbers, widths, strict=True):
            column.no_wrap, column.overflow = width < 14, "fold"
    out.print(made)


def more(out: Console, total: int, shown: int, where: str) -> None:
    if total > shown:
        say(out, f"… and {total - shown:,} more; see {where}.", "dim")


def print_run(overview: Overview, out: Console) -> None:
    """Results, failures, and last what matters most: findings and verdicts."""
    _ = overview.results, overview.verdicts  # a refusal comes before any output
    say(out, f"{overview.manifest.name}: {overview.size()}", "bold")
    say(out, f"In brackets: {overview.method()}.", "dim")
    _print_results(overview, out)
    _print_worst_slices(overview, out)
    _print_failures(overview, out)
    print_verdicts(overview, out)


def print_verdicts(overview: Overview, out: Console) -> None:
    _print_findings(overview, out)
    if decisions := overview.decisions:
        heading(out, "Verdicts")
    for decision in decisions[:_MOST_CLAIMS]:
        row = decision.worst
        subject = words.plain(f"  {row['model']} under {words.condition_of(row)}")
        out.print(Text.assemble((decision.verdict.upper(), STYLES[decision.verdict]), (subject, "bold")))
        say(out, row["claim"], indent=2)
        tolerated = "" if words.level_of(row) is None else f"Tolerated level: {decision.tolerated}."
        if further := " ".join(filter(None, [tolerated, decision.open_ends, decision.spread])):
            say(out, further, "dim", indent=2)
    more(out, len(decisions), _MOST_CLAIMS, "`rsweep check --format json`")
    if decisions:
        out.line()
        for model in overview.manifest.models:
            standing = overview.standing(model.name)
            say(out, f"{model.name}: {overview.outcome(model.name)}", STYLES.get(standing, "bold"))
    _print_gaps(overview, out)


def print_comparison(compared: Compared, out: Console) -> None:
    heading(out, f"B, {compared.name_b}, against A, {compared.name_a}")
    say(out, compared.method, "dim")
    for metric in dict.fromkeys(row.metric for row in compared.rows):
        made = table(words.clip(metric, 30), "A", "B", "difference", "p", "lost", "")
        for row in (row for row in compared.rows if row.metric == metric):
            cells = words.clip(row.under, 70), row.a, row.b, row.difference, row.p, row.lost, row.change
            add(made, *cells, style={"worse": "red", "better": "green"}.get(row.change, ""))
        out.line()
        put(out, made)
    more(out, compared.left_out, 0, "`rsweep compare --format csv`")
    out.line()
    for reason in compared.not_comparable[:_MOST_NOTES]:
        say(out, f"Not comparable: {reason}", "yellow")
    more(out, len(compared.not_comparable), _MOST_NOTES, "`rsweep compare --format csv`")
    if compared.regressed:
        say(out, f"{compared.regressed} `rsweep compare --regressed FILE` lists them.")
    say(out, compared.headline, "bold")


def _print_results(overview: Overview, out: Console) -> None:
    rows = overview.perturbed
    if len(rows) > _MOST_ROWS:
        rows = overview.key_levels(rows)
    tables = [(model.name, metric) for metric in overview.metrics for model in overview.manifest.models]
    most, shown = max(5, _MOST_ROWS // max(1, len(tables))), 0
    for model, metric in tables:
        part, share = rows.filter(model=model, metric=metric), words.is_share(metric)
        if len(rows) > _MOST_ROWS:
            part = part.filter(pl.col("drop").fill_null(0).rank("ordinal", descending=True) <= most)
        clean = overview.clean_rows(None).get((model, metric))
        if part.is_empty() and clean is None:
            continue
        when_clean = "" if clean is None else f", clean {words.estimate(clean, 'value', share)}"
        heading(out, f"{model}: {metric}{' in %' if share else ''}{when_clean}")
        if not part.is_empty():
            put(out, _results_table(part, share))
        shown += len(part)
    more(out, len(overview.perturbed), shown, "`rsweep report --format csv`")
    if rows["seen_in_training"].any():
        say(out, "* The model saw this perturbation in training.", "dim")
    if rows["inferred"].sum():
        say(out, "~ Some outcomes were inferred from a larger eps, which errs towards robust.", "dim")
    for note in overview.notes(rows)[:_MOST_NOTES]:
        say(out, f"Note: {note}", "dim")


def _results_table(rows: pl.DataFrame, share: bool) -> Table:
    # Plain numbers are wider than percentages, and a ratio of them says less.
    made = table("perturbation", "level", "value", "drop", *(["kept"] if share else []), "failed")
    previous = None
    for row in rows.iter_rows(named=True):
        name = words.ladder_text(row["assessor"], row["algorithm"]) + "*" * bool(row["seen_in_training"])
        add(
            made,
            "" if (row["assessor"], row["algorithm"]) == previous else words.clip(name, 60),
            "~" * bool(row["inferred"]) + words.clip(words.level_text(words.level_of(row)), 10),
            words.estimate(row, "value", share),
            words.estimate(row, "drop", share),
            *([words.percent(row["retention"])] if share else []),
            f"{row['failures'] or 0:,}",
        )
        previous = row["assessor"], row["algorithm"]
    return made


def _print_worst_slices(overview: Overview, out: Console) -> None:
    rows = overview.worst_slices()
    if rows.is_empty():
        return
    metric = next(name for name in overview.metrics if name in rows["metric"])
    rows, share = rows.filter(metric=metric), words.is_share(metric)
    several = rows.n_unique(LADDER[0]) > 1
    heading(out, f"Worst slices: {metric}{' in %' if share else ''}")
    made = table("perturbation", "slice", "n", "drop", text_columns=2)
    for row in rows.head(_MOST_NOTES).iter_rows(named=True):
        under = (f"{row['model']}, " if several else "") + words.condition_of(row)
        where = words.clip(words.slice_text(row), 40)
        add(made, words.clip(under, 70), where, f"{row['n']:,}", words.estimate(row, "drop", share))
    put(out, made)
    more(out, len(rows), _MOST_NOTES, "the report")


def _print_failures(overview: Overview, out: Console) -> None:
    if not overview.failures:
        return
    heading(out, "Failed samples")
    kinds: dict[str, list[int]] = {}
    for found in overview.failures:
        kinds.setdefault(found.status, []).append(found.count)
    for status, counts in kinds.items():
        first = next(found for found in overview.failures if found.status == status)
        where = f"{words.count(sum(counts), 'outcome')} in {words.count(len(counts), 'condition')}"
        say(out, f"{status}: {where}. First {first.sample_id}: {words.clip(first.detail, 200)}")


def _print_findings(overview: Overview, out: Console) -> None:
    findings = sorted(overview.manifest.findings, key=lambda finding: not finding.suspect)
    if findings:
        heading(out, "Findings")
    for finding in findings[:_MOST_CLAIMS]:
        say(out, words.finding_title(finding), "bold yellow" if finding.suspect else "yellow")
        say(out, finding.message, indent=2)
    more(out, len(findings), _MOST_CLAIMS, "the report")


def _print_gaps(overview: Overview, out: Console) -> None:
    if (why := overview.incompleteness()) is None:
        return
    out.line()
    say(out, why, "bold red")
    for shard in overview.manifest.set_aside[:_MOST_NOTES]:
        say(out, f"Set aside: {shard.what}: {words.clip(redact(shard.error), 400)}", indent=2)
    more(out, len(overview.manifest.set_aside), _MOST_NOTES, "the report, which has the tracebacks")
