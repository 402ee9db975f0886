"""`detectors evaluate`: how well a detector does on labelled texts, and where it fails."""

import argparse
import os
from pathlib import Path

from detectors.cli.failures import on_all_processes
from detectors.distributed import DistributedContext

EXAMPLES = """\
examples:
  detectors evaluate model=RUN/export data.path=DIR split=test output=REPORT
  detectors evaluate model=RUN/export data=llmtrace_detection lang=en
  detectors evaluate predictions=scores.csv threshold=0.5 data.path=DIR
  detectors evaluate model=A/export 'compare=[B/export,other.jsonl]' data.path=DIR

other settings:
  'slices=[lang,source,lang+source]'   columns to break the results down by
  attacks.rows=200 map.rows=300        sample sizes; 0 turns one off
  attacks.paraphrase_model=NAME        add the paraphrase attack
  baselines.zero_shot=NAME             add Fast-DetectGPT on a causal model
"""


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="detectors evaluate",
        description="Measure a detector on labelled texts, and write metrics.json and report.html.",
        epilog=EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("settings", nargs="*", metavar="KEY=VALUE")
    parser.add_argument("-cd", "--config-dir", type=Path, help="a folder of your own config groups")
    arguments = parser.parse_intermixed_args(argv)

    first = os.environ.get("RANK", "0") == "0"
    if not first:
        os.environ["TQDM_DISABLE"] = "1"  # read when tqdm is imported

    from detectors.cli.console import log_to_console
    from detectors.configuration import compose_config
    from detectors.evaluation.config import EvaluateConfig
    from detectors.settings import strict

    log_to_console(first)
    config = strict(EvaluateConfig, compose_config("evaluate", arguments.settings, arguments.config_dir))

    from detectors.cli.summary import print_summary
    from detectors.evaluation.run import evaluate

    def command(context: DistributedContext) -> None:
        if results := evaluate(config, context):
            print_summary(results, config.folder)

    return on_all_processes(command)
