"""The commands about MLflow: `ui` and `log`."""

import click


@click.command()
@click.argument("folder", metavar="[DIR]", required=False)
@click.option(
    "--uri", help="The store. Default: where DIR was logged, else MLFLOW_TRACKING_URI or mlflow.db."
)
@click.option("--port", type=click.IntRange(0, 65535), help="Default: 5000, or a free one if that is taken.")
def ui(folder: str | None, uri: str | None, port: int | None) -> None:
    """Start the MLflow UI on the store that a run was logged to."""
    import signal
    from contextlib import suppress

    from rsweep.errors import RunError, SpecError
    from rsweep.outputs import mlflow_store, tracking, words
    from rsweep.outputs.ui import serve
    from rsweep.store.stored import StoredRun

    logged = None
    if folder and not uri:
        logged = tracking.where_logged(StoredRun.open(folder).folder)
        if logged is None:
            raise SpecError(f"{folder} has not been logged to MLflow. Log it with: rsweep log {folder}")
    store = mlflow_store.resolve(mlflow_store.with_secrets(logged.uri) if logged else uri)
    if mlflow_store.is_server(store):
        click.echo("That store is a server, which has its own UI:", err=True)
        click.echo(words.plain(logged.page() if logged else mlflow_store.address(store)))
        return
    if (file := mlflow_store.database(store)) and not file.is_file():
        raise SpecError(
            f"{file} does not exist. Give a run's folder or --uri, or make it with: rsweep log DIR"
        )
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    click.echo("Starting the MLflow UI. Ctrl-C stops it.", err=True)
    with suppress(KeyboardInterrupt), serve(store, port) as server:
        click.echo(words.plain(logged.page(server.address) if logged else server.address))
        raise RunError(f"The MLflow UI ended by itself, with status {server.process.wait()}.")


@click.command()
@click.argument("folder", metavar="DIR")
@click.option("--uri", help="The store. Default: the spec's, else MLFLOW_TRACKING_URI or mlflow.db.")
@click.option("--experiment", help="Default: the spec's, else rsweep.")
def log(folder: str, uri: str | None, experiment: str | None) -> None:
    """Log a stored run to MLflow, for example after the server was down."""
    from rsweep import results
    from rsweep.outputs import mlflow_store
    from rsweep.spec.types import Tracking
    from rsweep.store.stored import StoredRun

    stored = StoredRun.open(folder)
    given = stored.manifest.tracking or Tracking()
    uri = uri or (given.uri and mlflow_store.with_secrets(given.uri))
    tracking = given.model_copy(update={"uri": uri, "experiment": experiment or given.experiment})
    click.echo(results.log(results.Run(stored), tracking))
