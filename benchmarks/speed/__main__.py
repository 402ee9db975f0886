"""Time each path beside its baseline, interleaved and on the same threads.

python -m benchmarks.speed [PATH ...] [KEY=VALUE ...] --data DIR --output FILE.json
"""

import argparse
import importlib
import os
import platform
import sys
import tempfile
import traceback
from pathlib import Path

from benchmarks.speed import table
from benchmarks.speed.harness import WORDS, Bench
from detectors.cli.process import tune_process
from detectors.files import write_json

PATHS = ["detector", "decoder", "sweep", "lora", "multitask", "scoring", "reading", "startup", "scaling"]


def parse(argv: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks.speed", description=__doc__.splitlines()[0])
    parser.add_argument("words", nargs="*", metavar="PATH | KEY=VALUE", help=f"{', '.join(PATHS)}; training overrides")
    parser.add_argument("--data", type=Path, required=True, help="a folder holding classify/ and detect/")
    parser.add_argument("--output", type=Path, required=True, help="a JSON file, written anew after each row")
    parser.add_argument("--encoder", default="minilm-multi", help="a preset; encoder.name=FOLDER swaps its weights")
    parser.add_argument("--classify-export", type=Path, help="a trained classifier, for the scoring paths")
    parser.add_argument("--detect-export", type=Path, help="a trained detector, likewise")
    parser.add_argument("--curves", type=Path, help="a folder of learning curves, for the ratios at equal quality")
    parser.add_argument("--texts", nargs="+", choices=list(WORDS), default=["short", "long"])
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the work that is timed")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--clock", choices=["cpu", "wall"], help="default: cpu on one thread, else wall")
    arguments = parser.parse_intermixed_args(argv)
    arguments.overrides = [word for word in arguments.words if "=" in word]
    arguments.paths = [word for word in arguments.words if "=" not in word] or PATHS
    if unknown := set(arguments.paths) - set(PATHS):
        parser.error(f"there is no path {', '.join(sorted(unknown))}; choose from {', '.join(PATHS)}")
    arguments.clock = arguments.clock or ("cpu" if arguments.threads == 1 else "wall")
    return arguments


def run(arguments: argparse.Namespace) -> int:
    exports = {"classify": arguments.classify_export, "detect": arguments.detect_export}
    report = {"machine": machine(), "threads": arguments.threads, "scale": arguments.scale, "rows": [], "failed": []}
    print(f"{report['machine']}, {arguments.threads} thread(s). Ratios are of {arguments.clock} seconds.")
    print(f"{table.LEGEND}\n\n{table.heading(table.COLUMNS)}", flush=True)
    for path in arguments.paths:
        with tempfile.TemporaryDirectory() as scratch:
            bench = Bench(
                arguments.data.resolve(),
                Path(scratch),
                [f"encoder={arguments.encoder}", *arguments.overrides],
                {task: export.resolve() for task, export in exports.items() if export},
                arguments.curves,
                tuple(arguments.texts),
                arguments.scale,
                arguments.rounds,
                arguments.clock,
            )
            try:
                for row in importlib.import_module(f"benchmarks.speed.{path}").run(bench):
                    report["rows"].append(table.judged(row, arguments.clock))
                    print(table.line(report["rows"][-1]), flush=True)
                    write_json(arguments.output, report)
            except Exception:
                traceback.print_exc()
                report["failed"].append(path)
                write_json(arguments.output, report)
    if report["failed"]:
        print(f"Failed: {', '.join(report['failed'])}", file=sys.stderr)
    return bool(report["failed"])


def machine() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    return next((line.partition(": ")[2] for line in lines if line.startswith("model name")), platform.machine())


if __name__ == "__main__":
    parsed = parse(sys.argv[1:])
    # Libraries read these when they are imported, and commands inherit them.
    os.environ |= dict.fromkeys(["OMP_NUM_THREADS", "MKL_NUM_THREADS", "RAYON_NUM_THREADS"], str(parsed.threads))
    os.environ |= {"TQDM_DISABLE": "1", "CUDA_VISIBLE_DEVICES": ""}  # `benchmarks.gpu` is for GPUs
    tune_process()
    sys.exit(run(parsed))
