"""`python -m pyjags_lite` is the `pyjags-lite` command."""

from .cli import main

if __name__ == "__main__":
    main(prog_name="pyjags-lite")
