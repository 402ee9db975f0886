"""`detectors train`"""

import argparse
import os
from pathlib import Path
from typing import Any

from detectors.cli.console import log_to_console

_EXAMPLES = """examples:
  detectors train experiment=demo
  detectors train task=detect lang=bi encoder=minilm-multi data.path=DIR output=RUN
  detectors train task=joint +head@heads.domain=domain dry_run=true
  detectors train -m task=detect heads.intervals.num_queries=15,45

groups: task= lang= encoder= data= phases= experiment=
"""
_HEADLINE = ("map50", "map50_95", "mixed_map50_95", "all_ai_map50", "all_ai_map50_95", "char_f1", "auroc")
_HEADLINE += ("tpr_at_1_fpr", "macro_f1", "true_positive_rate", "false_positive_rate")  # type: ignore[assignment]


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        "detectors train", epilog=_EXAMPLES, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help="Hydra overrides")
    parser.add_argument("-cd", "--config-dir", type=Path, help="a folder of your own config groups")
    parser.add_argument("--cfg", nargs="?", const="job", choices=["job"], help="print the config and stop")
    arguments = parser.parse_intermixed_args(argv)

    from detectors.training.config import load_config

    config = load_config(arguments.overrides, arguments.config_dir)
    if arguments.cfg:
        from omegaconf import OmegaConf

        print(OmegaConf.to_yaml(config))
        return 0
    first = os.environ.get("RANK", "0") == "0"
    log_to_console(first)

    from transformers.utils.logging import disable_progress_bar

    from detectors.training.dry_run import describe_needs
    from detectors.training.run import train
    from detectors.training.setup import prepare
    from detectors.training.team import Team

    if not first:
        disable_progress_bar()
    team = Team()
    if config.demo:
        from detectors.cli.demo import build_corpus

        team.on_main(lambda: build_corpus(config))
    if config.dry_run:
        team.on_main(lambda: print(describe_needs(prepare(config, team.device), team.shards)))
        return 0
    output, metrics = train(config, team)
    if team.is_main:
        _summarise(output, metrics)
        if config.demo:
            from detectors.cli.demo import show_example

            show_example(config, output)
    return 0


def _summarise(output: Path, metrics: dict[str, dict[str, Any]]) -> None:
    run = metrics["run"]
    print(f"On {run['split']}:")
    for head, values in metrics.items():
        if shown := [f"{name} {values[name]:.3f}" for name in _HEADLINE if values.get(name) is not None]:
            print(f"  {head}: {', '.join(shown)}")
    print(f"The human texts of valid support a false-positive rate of at most {run['false_positive_bound']:.1%}.")
    print(f"Export: {output / 'export'}")
