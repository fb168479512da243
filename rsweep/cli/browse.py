"""The commands that show what there is: list, preview and schema."""

import click


@click.command("list")
@click.argument("word", default="")
def list_algorithms(word: str) -> None:
    """List the algorithms, or those that match a word."""
    from rsweep import catalog
    from rsweep.errors import SpecError, suggest

    shown = 0
    for row in catalog.algorithms().values():
        facts = [", ".join(row.modalities) or "any input", row.kind.value]
        facts += [row.attack.norm, f"{row.attack.access} access"] if row.attack else []
        level = row.levels.meaning if row.levels else "no levels"
        level += f" ({', '.join(row.levels.choices)})" if row.levels and row.levels.choices else ""
        line = f"{row.name:<34} {'; '.join(facts)}; " + (
            f"unavailable: {row.unavailable}" if row.unavailable else level
        )
        if word.lower() in " ".join([line, row.summary, *row.concerns]).lower():
            click.echo(line)
            shown += 1
    if not shown:
        bare = (name.partition(".")[2] for name in catalog.algorithms())
        raise SpecError(f'No algorithm matches "{word}".{suggest(word, bare)}')


@click.command()
@click.argument("spec", type=click.Path())
@click.argument("overrides", nargs=-1)
@click.option("--out", default="preview", show_default=True, help="The folder for the sheets.")
def preview(spec: str, overrides: tuple[str, ...], out: str) -> None:
    """Draw samples × levels, to judge whether the label is preserved."""
    from rsweep.spec import load

    loaded = load(spec, overrides)
    from rsweep.preview import write_sheets

    for path in write_sheets(loaded, out):
        click.echo(path)


@click.command()
def schema() -> None:
    """Print the spec's JSON Schema, for editors."""
    from rsweep.spec.schema import as_text, json_schema

    click.echo(as_text(json_schema()))
