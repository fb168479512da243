"""The commands that read a stored run: `report`, `check`, `compare` and `export`. None loads a model."""

from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    import polars as pl

    from rsweep.analysis import Comparison
    from rsweep.results import Run
    from rsweep.store.stored import StoredRun

INCOMPLETE, VIOLATED, INCONCLUSIVE = 1, 3, 4


def _format(*choices: str) -> Any:
    return click.option("--format", "form", type=click.Choice(choices), default="table", show_default=True)


def show(run: "Run") -> None:
    """Print a run's results, failures, findings and verdicts."""
    from rsweep import results
    from rsweep.outputs import terminal

    terminal.print_run(results.overview(run), terminal.console())


def show_comparison(comparison: "Comparison", ci_level: float = 0.95) -> None:
    from rsweep.outputs import terminal
    from rsweep.outputs.comparison import describe

    terminal.print_comparison(describe(comparison, ci_level), terminal.console())


@click.command()
@click.argument("folder", metavar="DIR")
@click.argument("overrides", metavar="[OVERRIDE]...", nargs=-1)
@_format("table", "csv", "json")
@click.option("--html", metavar="FILE", help="Also write the HTML report, with any overrides, to this file.")
@click.pass_context
def report(ctx: click.Context, folder: str, overrides: tuple[str, ...], form: str, html: str | None) -> None:
    """Recompute the results from stored outcomes.

    Overrides ask for other slices, metrics or requirements: 'slices=[camera]'.
    """
    from rsweep import results

    run = results.open(folder, overrides)
    if form == "table":
        show(run)
    else:
        _echo(run.results, form)
    if html:
        _write_report(run, html)
    elif form == "table" and not overrides:
        _refresh_report(run)
    ctx.exit(_completeness(run, said=form == "table"))


@click.command()
@click.argument("folder", metavar="DIR")
@click.argument("overrides", metavar="[OVERRIDE]...", nargs=-1)
@_format("table", "json")
@click.pass_context
def check(ctx: click.Context, folder: str, overrides: tuple[str, ...], form: str) -> None:
    """Give the verdicts on a run's requirements.

    Exits with 0 if all are satisfied, 3 if one is violated, 4 if one is inconclusive, and 1 if the run is
    incomplete.
    """
    from rsweep import results
    from rsweep.outputs import terminal

    run = results.open(folder, overrides)
    if form == "table":
        terminal.print_verdicts(results.overview(run), terminal.console())
    else:
        _echo(run.verdicts, form)
        _completeness(run)
    if run.verdicts.is_empty():
        example = "'requirements=[{assessor: NAME, max_drop: 0.1}]'"
        click.echo(f"Nothing was checked: there are no requirements. Give one like {example}", err=True)
    ctx.exit(run.exit_code)


@click.command()
@click.argument("first", metavar="A")
@click.argument("rest", metavar="[B] [OVERRIDE]...", nargs=-1)
@_format("table", "csv", "json")
@click.option(
    "--fail-on-regression",
    is_flag=True,
    help="Exit with 3 if B is significantly worse anywhere; with 4 if B lacks one of A's conditions, or an "
    "attack on B is suspect.",
)
@click.option("--regressed", metavar="FILE", help="Write the samples that B lost as .csv or .parquet.")
@click.pass_context
def compare(
    ctx: click.Context,
    first: str,
    rest: tuple[str, ...],
    form: str,
    fail_on_regression: bool,
    regressed: str | None,
) -> None:
    """Compare B with A on the same samples.

    Each is a run's folder, or DIR:MODEL. A run with two models may be given alone.
    """
    from rsweep import analysis, results
    from rsweep.outputs import tables, words

    second = (
        rest[0] if rest and ("=" not in rest[0] or _is_run(rest[0].rpartition(":")[0] or rest[0])) else None
    )
    (a, model_a), (b, model_b) = _sides(first, second)
    questions = results.questions(b, rest[bool(second) :])
    comparison = analysis.compare(a, b, model_a, model_b, questions)
    if form == "table":
        show_comparison(comparison, questions.ci.level)
    else:
        _echo(comparison.table, form)
        for reason in comparison.not_comparable:
            click.echo(words.plain(f"Not comparable: {reason}"), err=True)
    if regressed:
        tables.export(comparison.regressed.lazy(), regressed)
    runs = {run.folder.location: run for run in (a, b)}.values()
    code = max(_completeness(results.Run(run)) for run in runs)
    if fail_on_regression and comparison.table["regression"].any():
        ctx.exit(VIOLATED)
    if fail_on_regression and comparison.blind and not code:
        click.echo("No regression was seen, but one may hide in what is not comparable.", err=True)
        ctx.exit(INCONCLUSIVE)
    ctx.exit(code)


@click.command()
@click.argument("folder", metavar="DIR")
@click.argument("file")
@click.pass_context
def export(ctx: click.Context, folder: str, file: str) -> None:
    """Write each sample's outcomes to a .parquet or .csv file."""
    from rsweep import results
    from rsweep.outputs import tables

    run = results.open(folder)
    tables.export(run.outcomes, file)
    ctx.exit(_completeness(run))


def _echo(frame: "pl.DataFrame", form: str) -> None:
    from rsweep.outputs import tables

    # As bytes, since click would strip what looks like colour from text, and the locale may not be UTF-8.
    click.echo((tables.as_csv(frame) if form == "csv" else tables.as_json(frame)).encode(), nl=False)


def _completeness(run: "Run", said: bool = False) -> int:
    from rsweep import results

    why_not = results.overview(run).incompleteness()
    if why_not and not said:
        click.echo(why_not, err=True)
    return INCOMPLETE if why_not else 0


def _write_report(run: "Run", file: str) -> None:
    from rsweep import results, storage
    from rsweep.errors import SpecError

    try:
        storage.write(location := storage.resolve(file), results.report(run).encode(errors="replace"))
    except OSError as error:
        raise SpecError(f"{file} cannot be written: {error.strerror or error}") from error
    click.echo(f"Report: {location}", err=True)


def _refresh_report(run: "Run") -> None:
    from rsweep import results

    folder = results.overview(run).stored.folder
    try:
        folder.put(results.REPORT, results.report(run).encode(errors="replace"))
    except OSError:
        click.echo("The run cannot be written to. --html FILE writes its report elsewhere.", err=True)
    else:
        click.echo(f"Report: {folder.path(results.REPORT)}", err=True)


def _is_run(location: str) -> bool:
    from rsweep import storage
    from rsweep.store.folder import MANIFEST

    return storage.is_file(storage.join(storage.resolve(location), MANIFEST))


def _side(given: str) -> "tuple[StoredRun, list[str]]":
    """A run, and the models of it that may be meant."""
    from rsweep.errors import SpecError, suggest
    from rsweep.store.stored import StoredRun

    # A folder and a model may each have colons in their names.
    cuts = [i for i, letter in enumerate(given) if letter == ":" and i and given[i : i + 3] != "://"]
    cut = None if _is_run(given) else next((i for i in cuts if _is_run(given[:i])), None)
    stored = StoredRun.open(given[:cut])
    names = [model.name for model in stored.manifest.models]
    if cut is None:
        return stored, names
    if (model := given[cut + 1 :]) not in names:
        raise SpecError(f'{given[:cut]} has no model "{model}".{suggest(model, names)}')
    return stored, [model]


def _sides(first: str, second: str | None) -> "list[tuple[StoredRun, str]]":
    from rsweep.errors import SpecError, some

    if second is None:
        stored, names = _side(first)
        if len(names) != 2:
            raise SpecError(f"{first} does not hold two models. Give two runs, or DIR:MODEL twice.")
        return [(stored, name) for name in names]
    sides = [(given, *_side(given)) for given in (first, second)]
    for given, _, names in sides:
        if len(names) > 1:
            raise SpecError(f"{given} holds the models {some(names)}. Name one, as in {given}:{names[0]}.")
    return [(stored, names[0]) for _, stored, names in sides]
