"""`detectors import`: convert a published GigaCheck checkpoint."""

import argparse
from pathlib import Path

from detectors.cli.console import log_to_console
from detectors.cli.predict import quiet_loading


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="detectors import",
        description="Convert a GigaCheck detector or classifier into a standalone export. None of its code is run.",
    )
    parser.add_argument("source", metavar="CHECKPOINT", help="a folder, or a hub id")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="DIR", help="a new folder")
    parser.add_argument("--revision", help="of a hub model: a branch, tag or commit")
    parser.add_argument("--tokenizer", help="a folder or hub id (default: the checkpoint's, or else Mistral-7B-v0.3's)")
    arguments = parser.parse_args(argv)
    log_to_console()
    quiet_loading()

    from detectors.exports.gigacheck import import_checkpoint

    output = arguments.output.expanduser()
    used, ignored = import_checkpoint(arguments.source, output, arguments.revision, arguments.tokenizer)
    print(f"Wrote {output} from {used:,} tensors." + f" Scoring has no use for {', '.join(ignored)}." * bool(ignored))
    print("It keeps the published threshold and is not calibrated: how often it flags a person's text is unknown.")
    print(f"Run: detectors calibrate {output} HUMAN_TEXTS --output DIR")
    return 0
