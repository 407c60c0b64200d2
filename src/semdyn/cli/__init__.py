"""The `semdyn` command. Each subcommand loads its own modules, so that `--help` is quick."""

import io
import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module

from semdyn.cli.parser import build_parser
from semdyn.errors import InputError, SetbackError

COMPLETE, INCOMPLETE, BAD_INPUT = 0, 1, 2


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one subcommand, and return the exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a terminal may lack ε and ×
    arguments = sys.argv[1:] if arguments is None else arguments
    parsed = build_parser(arguments).parse_args(arguments)
    module, function = parsed.handler.split(":")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        complete = getattr(import_module(f"semdyn.cli.{module}"), function)(parsed)
        sys.stdout.flush()
        return COMPLETE if complete else INCOMPLETE
    except InputError as error:
        print(error, file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        print("Stopped.", file=sys.stderr)
    except BrokenPipeError:  # as in `semdyn status DIR | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (OSError, SetbackError) as error:
        advice = "Nothing that was finished is lost. Fix that, and try again."
        print(error, advice, sep="\n", file=sys.stderr)
    return INCOMPLETE
