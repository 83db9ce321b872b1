"""`pyjags-lite-jags`: a stand-in for the `jags` program, for the packages that start it."""

from __future__ import annotations

from pathlib import Path

import click

from .. import JAGS_VERSION, __version__
from . import terminal

# runjags takes the fourth word of the line with "Welcome" for the version of JAGS.
BANNER = (
    f"Welcome to pyjags-lite-jags {JAGS_VERSION} (pyjags-lite {__version__}, which is not JAGS but runs its scripts)"
)


@click.command(context_settings={"help_option_names": ["-h", "--help"]})
@click.argument("file", type=click.Path(dir_okay=False, readable=False, path_type=Path), default="-")
def main(file: Path) -> None:
    """Run a JAGS terminal script from FILE or standard input, as the jags program does.

    \b
    In R:
      runjags::runjags.options(jagspath = Sys.which("pyjags-lite-jags"), method = "simple")
    """
    click.echo(BANNER)
    try:
        with terminal.attending():
            from .script import run_script

            run_script(file, "auto")
    except BaseException:
        click.echo("Deleting model")  # runjags waits for these words, however the script ends
        raise


if __name__ == "__main__":
    main()
