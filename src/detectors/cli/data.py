"""`detectors data check`: what is in a dataset, and what is wrong with it."""

import argparse
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from detectors.cli.terminal import printable
from detectors.errors import InputError

if TYPE_CHECKING:
    from detectors.data.config import DataConfig

SETTINGS_HELP = "how to read the rows, such as data=raid, data.columns.text=essay or data.encoding=cp1251"

_FINDINGS_SHOWN = 20
_VALUES_SHOWN = 25


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="detectors data",
        description="Count a dataset's rows and find invalid rows, conflicting labels, leaks and shortcuts. "
        "The exit status is 1 if any is found.",
    )
    parser.add_argument("action", choices=["check"])
    parser.add_argument("path", metavar="PATH", help="a file, a folder or a hub dataset")
    parser.add_argument("settings", nargs="*", metavar="KEY=VALUE", help=SETTINGS_HELP)
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write every finding to this new file")
    arguments = parser.parse_intermixed_args(argv)

    from detectors.data.check import FINDINGS, check_dataset
    from detectors.files import require_unused, write_json

    if arguments.json:
        require_unused(arguments.json, "Choose another --json file.")
    report = check_dataset(replace(data_config(arguments.settings), path=arguments.path))
    if arguments.json:
        write_json(arguments.json, report)
    for line in _lines(report):
        print(printable(line))
    return int(any(report[name] for name in FINDINGS))


def data_config(settings: Sequence[str]) -> "DataConfig":
    """The config that `data=PRESET` and `data.KEY=VALUE` settings describe."""
    from detectors.configuration import CONF, compose_config
    from detectors.data.config import DataConfig
    from detectors.settings import require_choice, strict

    presets = [setting for setting in settings if setting.startswith("data=")]
    overrides = [setting for setting in settings if setting not in presets]
    for setting in overrides:
        if not setting.lstrip("+~").startswith("data."):
            raise InputError(f"Unknown setting '{setting}'. Only data=PRESET and data.KEY=VALUE apply here.")
    preset = presets[-1].removeprefix("data=") if presets else "plain"
    require_choice("data", preset, sorted(path.stem for path in (CONF / "data").glob("*.yaml")))
    return strict(DataConfig, compose_config(f"data/{preset}", overrides)["data"], "data")


def _lines(report: dict[str, Any]) -> Iterator[str]:
    def row(name: str, cells: Sequence[object]) -> str:
        return f"{name:<44.44}" + "".join(f"{cell:>10}" for cell in cells)

    yield row("", list(report["rows"]))
    yield row("rows", [f"{count:,}" for count in report["rows"].values()])
    for name, values in report["counts"].items():
        yield name
        for value, counts in list(values.items())[:_VALUES_SHOWN]:
            yield row(f"  {value}", [f"{count:,}" for count in counts.values()])
        if len(values) > _VALUES_SHOWN:
            yield f"  ... and {len(values) - _VALUES_SHOWN:,} more"
    yield ""
    if "(none)" in report["counts"]["label"]:
        yield "Rows with no label train no classifier. If a column holds the labels, set data.columns.label=NAME."
    findings = {
        "Invalid rows": [f"{bad['origin']}: {bad['message']}" for bad in report["invalid"]],
        "Texts with conflicting labels": [
            " but ".join(f"{_mention(one)} is {one['label']}" for one in pair) for pair in report["conflicts"]
        ],
        "Leaks between splits": [
            f"{leak['kind']}: " + " and ".join(f"{one['split']} {_mention(one)}" for one in leak["rows"])
            for leak in report["leaks"]
        ],
        "Shortcuts": [shortcut["message"] for shortcut in report["shortcuts"]],
    }
    for title, found in findings.items():
        yield f"{title}: {len(found) or 'none'}"
        shown = found if title == "Invalid rows" else found[:_FINDINGS_SHOWN]
        yield from (f"  {line}" for line in shown)
        if len(found) > len(shown):
            yield f"  ... and {len(found) - len(shown):,} more; --json FILE lists them all"


def _mention(row: dict[str, Any]) -> str:
    return f"id {row['id']} ({row['origin']})"
