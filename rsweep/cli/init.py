"""`rsweep init`: from concerns in plain words to a spec."""

from pathlib import Path

import click


@click.command()
@click.option(
    "--concern",
    "concerns",
    multiple=True,
    metavar="WORDS",
    help="What may go wrong in use: lighting, blur, weather, geometry, sensor noise, compression, "
    "adversarial, typos, mutation… Repeat it for several. Default: the usual ones for the data type.",
)
@click.option(
    "--task",
    "--problem",
    "--problem-type",
    "task",
    default="classification",
    metavar="TYPE",
    help="classification (the default), regression, ranking or generation.",
)
@click.option(
    "--modality",
    "--data-type",
    "modality",
    metavar="TYPE",
    help="image, text, tabular, dna, protein, molecule, structure or alignment. Default: told from the rest.",
)
@click.option(
    "--model", metavar="SOURCE", help="timm:NAME, torchvision:NAME, hf:NAME, file.py:name or a file."
)
@click.option("--weights", metavar="FILE", help="The model's weights.")
@click.option("--data", metavar="PATH", help="Class folders, an .npz file, a folder or a table of samples.")
@click.option("--labels", metavar="FILE", help="A table of labels, where the data has none of its own.")
@click.option(
    "--input", "inputs", multiple=True, metavar="COLUMN", help="A table's input column; repeatable."
)
@click.option("--label", metavar="COLUMN", help="The column with the labels.")
@click.option(
    "--out", "-o", type=click.Path(dir_okay=False, path_type=Path), help="Default: standard output."
)
@click.option("--force", is_flag=True, help="Replace the file if it exists.")
def init(
    concerns: tuple[str, ...],
    task: str,
    modality: str | None,
    model: str | None,
    weights: str | None,
    data: str | None,
    labels: str | None,
    inputs: tuple[str, ...],
    label: str | None,
    out: Path | None,
    force: bool,
) -> None:
    """Write a commented starter spec for a model, data and concerns."""
    import shlex

    from rsweep.errors import SpecError
    from rsweep.spec.concerns import choose
    from rsweep.spec.starter import Subject, starter

    out = None if out == Path("-") else out
    subject = Subject(model, weights, data, labels, inputs, label)
    text = starter(choose(concerns, task, modality, data), subject, out)
    if out is None:
        click.echo(text, nl=False)
        return
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        with out.open("w" if force else "x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        reason = (
            "exists. Choose another name, or add --force" if out.exists() and not force else error.strerror
        )
        raise SpecError(f"{out}: {reason}.") from None
    missing = " and ".join(
        f"{name}.source" for name, given in (("model", model), ("data", data)) if not given
    )
    step = f"Fill in {missing}, then run" if missing else "Run it with"
    click.echo(f"Wrote {out}. {step}: rsweep run {shlex.quote(str(out))} --out runs/first", err=True)
