"""Dispatch to a subcommand, importing only the one that is asked for."""

import argparse
import importlib
import sys
from collections.abc import Sequence

import detectors
from detectors.cli.terminal import printable
from detectors.errors import InputError, PeerError, StoppedError

COMMANDS = {
    "train": ("train", "train a detector, or sweep settings with -m"),
    "evaluate": ("evaluate", "report how well a detector does on labelled texts"),
    "predict": ("predict", "score texts with an export"),
    "calibrate": ("calibrate", "refit an export's threshold on your own human texts"),
    "export": ("export", "write a checkpoint or export in another form"),
    "import": ("import_gigacheck", "convert a published GigaCheck checkpoint"),
    "submit": ("submit", "write a PAN or RAID submission"),
    "data": ("data", "check a dataset"),
    "corpus": ("corpus", "build or grade a corpus"),
}


def main(argv: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if argv is None else argv)
    parser = argparse.ArgumentParser(prog="detectors", description="Detectors of machine-written text.")
    parser.add_argument("--version", action="store_true", help="print the installed version")
    if arguments == ["--version"]:  # looking it up would slow every other command
        print(f"detectors {detectors.__version__}")
        return 0
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, (_, summary) in COMMANDS.items():
        commands.add_parser(name, help=summary)
    module, _ = COMMANDS[parser.parse_args(arguments[:1]).command]
    try:
        return importlib.import_module(f"detectors.cli.{module}").main(arguments[1:]) or 0
    except (InputError, PeerError) as error:
        print(printable(f"error: {error}", lines=True), file=sys.stderr)
        return 2
    except StoppedError as error:
        print(error, file=sys.stderr)
        return 143
    except KeyboardInterrupt:
        return 130
