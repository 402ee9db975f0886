"""`detectors submit`: a shared task's input file in, its submission file out."""

import argparse
from pathlib import Path

from detectors.cli.data import SETTINGS_HELP, data_config


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="detectors submit", description="Write a PAN or RAID submission.")
    parser.add_argument("task", choices=["pan_binary", "pan_collab", "raid"])
    parser.add_argument("model", metavar="EXPORT", help="an export's folder or hub id")
    parser.add_argument("input", type=Path, metavar="INPUT_FILE")
    parser.add_argument("output", type=Path, metavar="OUTPUT_FOLDER")
    parser.add_argument("settings", nargs="*", metavar="KEY=VALUE", help=SETTINGS_HELP)
    parser.add_argument("--device", help="such as cpu or cuda:1 (default: a GPU if there is one)")
    arguments = parser.parse_intermixed_args(argv)
    config = data_config(arguments.settings)

    from detectors.predict.submissions import submit

    print(submit(arguments.task, arguments.model, arguments.input, arguments.output, config, arguments.device))
    return 0
