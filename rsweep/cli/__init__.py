"""Flags in, text out. Commands import what they need when they run, so that `--help` is quick."""

import logging
import sys
from typing import Any

import click

from rsweep import __version__
from rsweep.cli import browse, cluster, init, read, sweep, tracking
from rsweep.errors import RsweepError


class _Warnings(logging.Handler):
    """Each warning once, on standard error."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.said: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if (message := record.getMessage()) not in self.said:
            self.said.add(message)
            print(f"Warning: {_printable(message)}", file=sys.stderr)


class _Group(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        logger, handler = logging.getLogger("rsweep"), _Warnings()
        logger.addHandler(handler)
        logger.propagate = False
        try:
            return super().invoke(ctx)
        except RsweepError as error:
            click.echo(f"Error: {_printable(str(error))}", err=True)
            ctx.exit(error.exit_code)
        except BrokenPipeError:
            raise
        except OSError as error:
            from rsweep.spec import redact

            click.echo(f"Error: {_printable(redact(str(error)))}", err=True)
            ctx.exit(1)
        finally:
            logger.removeHandler(handler)
            logger.propagate = True

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


def _printable(text: str) -> str:
    return "".join(letter if letter.isprintable() or letter == "\n" else " " for letter in text)


@click.group(cls=_Group, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="rsweep")
def main() -> None:
    """Robustness sweeps that answer whether a model may ship.

    Exit codes: 0 done, and every requirement satisfied; 1 failed or incomplete; 2 bad spec, input or usage;
    3 a requirement is violated; 4 none is violated, but one is inconclusive.
    """


for _command in (
    *(sweep.demo, init.init, browse.list_algorithms, browse.preview, sweep.plan, sweep.run),
    *(cluster.submit, cluster.status, cluster.logs, cluster.stop),
    *(read.report, read.check, read.compare, read.export, tracking.ui, tracking.log, browse.schema),
):
    main.add_command(_command)
