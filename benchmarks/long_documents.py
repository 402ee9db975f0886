"""False alarms on long human documents, and the recall of a 200-word machine passage, or a longer section, inside them.

python benchmarks/long_documents.py EXPORT DATA

Documents are the English human texts of DATA's test split, joined at random. A passage counts as found when
the document is flagged and its intervals cover half of the passage.
"""

import argparse
import random

from detectors import Detector
from detectors.cli.process import tune_process
from detectors.data.config import DataConfig
from detectors.data.dataset import load_dataset
from detectors.records import within

DOCUMENTS = {500: 100, 5_000: 30, 10_000: 15, 20_000: 15}
PLACES = {"start": 0.0, "middle": 0.5, "end": 1.0}
PASSAGE_WORDS, SECTION_WORDS = 200, 1_400


def joined(human, words, rng):
    parts, size = [], 0
    for text in rng.sample(human, len(human)):
        parts.append(" ".join(text.split()[: words - size]))
        size += len(parts[-1].split())
        if size == words:
            return parts
    raise SystemExit(f"The human texts hold fewer than {words} words.")


def marked(detector, parts, passage, share):
    """The characters marked inside the passage and outside it, if it is found."""
    cut = round(share * len(parts))
    start = sum(len(part) + 2 for part in parts[:cut])
    (prediction,) = detector.predict(["\n\n".join([*parts[:cut], passage, *parts[cut:]])])
    spans = prediction.ai_char_intervals
    inside = sum(high - low for low, high in within(spans, [(start, start + len(passage))]))
    return (inside, sum(high - low for low, high in spans) - inside) if inside >= len(passage) / 2 else None


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("export")
    parser.add_argument("data")
    parser.add_argument("--precision", default="auto")
    arguments = parser.parse_args()
    detector = Detector.load(arguments.export, precision=arguments.precision)
    records = load_dataset(DataConfig(path=arguments.data), ["eng"], ["test"]).splits["test"]
    human = [record.text for record in records if record.fields["label"] == "human"]
    machine = [record.text.split() for record in records if record.fields["label"] == "ai"]
    passages = [" ".join(words[:PASSAGE_WORDS]) for words in machine if len(words) >= PASSAGE_WORDS]
    rng = random.Random(0)
    rng.shuffle(passages)

    sections = [" ".join(rng.sample(passages, SECTION_WORDS // PASSAGE_WORDS)) for _ in passages]
    trials = {f"at the {place}": (share, passages) for place, share in PLACES.items()}
    trials[f"{SECTION_WORDS:,} words at the end"] = 1.0, sections

    print("| words | false alarms | passage alone |", *(f"{trial} |" for trial in trials))
    print("| --- " * (3 + len(trials)) + "|")
    characters = []
    for words, count in DOCUMENTS.items():
        documents = [joined(human, words, rng) for _ in range(count)]
        counts = [
            sum(bool(prediction.ai_char_intervals) for prediction in detector.predict(texts))
            for texts in (map("\n\n".join, documents), passages[:count])
        ]
        for share, inserted in trials.values():
            found = [
                marks for pair in zip(documents, inserted, strict=False) if (marks := marked(detector, *pair, share))
            ]
            counts.append(len(found))
            characters += found if inserted is passages else []
        print(f"| {words:,} |", *(f"{found} of {count} |" for found in counts), flush=True)
    inside, outside = (sum(marks[side] for marks in characters) for side in (0, 1))
    print(f"\nWhere a passage is found, {inside:,} characters are marked inside it and {outside:,} outside.")


if __name__ == "__main__":
    tune_process()
    main()
