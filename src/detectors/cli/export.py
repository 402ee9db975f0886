"""`detectors export`: write an export or a checkpoint in another form."""

import argparse
from pathlib import Path

from detectors.cli.console import log_to_console
from detectors.cli.predict import add_model_options, quiet_loading

_FORMS = """\
forms:
  adapter       the heads and what training changed, with the base model's revision pinned
  standalone    with the encoder, adapters merged; it loads with no network
  transformers  the main classifier, for transformers.pipeline("text-classification", DIR)
  onnx          the encoder and the heads as one graph
"""


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="detectors export",
        description="Write a detector in another form, and check it against the original.",
        epilog=_FORMS,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument(
        "source", metavar="SOURCE", help="an export, a hub id, a run's folder or one of its checkpoints"
    )
    parser.add_argument("--form", choices=["adapter", "standalone", "transformers", "onnx"], default="standalone")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="DIR", help="a new folder")
    parser.add_argument("--heads", nargs="+", default=[], metavar="NAME", help="the heads to keep (default: all)")
    parser.add_argument("--base", metavar="ENCODER", help="for an adapter: where the pretrained encoder is")
    parser.add_argument("--data", metavar="PATH", help="for a checkpoint: where its run's data are, if they have moved")
    add_model_options(parser)
    arguments = parser.parse_args(argv)
    log_to_console()
    quiet_loading()

    from detectors.exports.forms import convert
    from detectors.inference.export import Export

    export, output = Export.open(arguments.source, arguments.revision), arguments.output.expanduser()
    heads = [name for names in arguments.heads for name in names.split(",")]
    difference = convert(export, arguments.form, output, heads, arguments.base, arguments.data, arguments.device)
    print(f"Wrote {output}. On sample texts it differs from {arguments.source} by at most {difference:.1g}.")
    return 0
