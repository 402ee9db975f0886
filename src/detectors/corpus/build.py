"""Human texts in; classification and detection sets out."""

import json
from collections.abc import Sequence
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import Any

from detectors.corpus.card import card, describe
from detectors.corpus.config import CorpusConfig
from detectors.corpus.edits import EDITED, edited_rows
from detectors.corpus.filters import Filters
from detectors.corpus.generators.journal import Journal
from detectors.corpus.lengths import surplus_mixed_rows
from detectors.corpus.reading import human_rows
from detectors.corpus.rows import Row, Tally
from detectors.corpus.sampling import balanced_order
from detectors.corpus.writing import Writer, open_generators
from detectors.data.names import SPLITS
from detectors.data.similarity import near_duplicates
from detectors.data.splitting import divide
from detectors.errors import InputError
from detectors.files import atomic, require_unused, write_json
from detectors.records import Record, text_digest

JOURNAL = "generations.sqlite"
CARD = "README.md"


def is_built(folder: Path) -> bool:
    """The data card is written last."""
    return (folder / CARD).exists() and (folder / "build.json").exists()


def build_corpus(records: Sequence[Record], config: CorpusConfig, folder: Path) -> dict[str, Any]:
    """Write the corpus to `folder`, or go on with a build that stopped there. Returns the card's figures."""
    if is_built(folder) or not (folder / JOURNAL).exists():
        require_unused(folder)
    tally = Tally()
    filters = Filters(config.filters, tally)
    generators = open_generators(config)
    edited = list(edited_rows(config, filters)) if config.edits.path else []
    sources = _draw(list(human_rows(records, config, filters)), config, tally)
    with closing(Journal(folder / JOURNAL)) as journal:
        families = Writer(config, generators, filters, journal).write(sources)
        # Generators fail more often at some lengths, so a human text without a partner would tilt the lengths.
        tally.removed["nothing was made from it", "human"] += sum(len(family) == 1 for family in families)
        rows = _distinct([row for family in families if len(family) > 1 for row in family] + edited, tally)
        # People's edits are too dear to drop.
        surplus = surplus_mixed_rows([row for row in rows if row.prompt_type != EDITED], config.seed)
        tally.removed.update(("too many of its length", row.prompt_type or "") for row in surplus)
        splits = _split([row for row in rows if row not in surplus], config, tally)
        paired = {row for family in families if any(row.label == "ai" for row in family) for row in family}
        sets = {
            "detect": splits,
            "classify": {
                name: [row for row in split if row in paired and row.label != "mixed"] for name, split in splits.items()
            },
        }
        figures = describe(sets, tally, config.buckets)
        figures["tokens"] = {one.model: journal.tokens(one.model) for one in config.generators.values()}
        for name, files in sets.items():
            for split, members in files.items():
                _write_rows(folder / name / f"{split}.jsonl", members, split, intervals=name == "detect")
        write_json(folder / "build.json", figures | {"config": asdict(config)})
        with atomic(folder / CARD) as partial:
            partial.write_text(card(figures, config), encoding="utf-8")
    return figures


def _draw(humans: list[Row], config: CorpusConfig, tally: Tally) -> list[Row]:
    """Duplicates are sought among the rows drawn, which are topped up until there are enough."""
    waiting = balanced_order(humans, config.buckets, config.seed)
    drawn: list[Row] = []
    while waiting and len(drawn) < config.texts:
        drawn, waiting = drawn + waiting[: config.texts], waiting[config.texts :]
        drawn = _distinct(drawn, tally)
    drawn = drawn[: config.texts]
    if (topics := len({row.topic_id for row in drawn})) < len(SPLITS):
        raise InputError(
            f"The {len(drawn)} usable human texts have {topics} topics, and three splits need at least 3. "
            f"If the topics are only broad subjects, set data.columns.topic_id=null. {_losses(tally)}"
        )
    return drawn


def _distinct(rows: list[Row], tally: Tally) -> list[Row]:
    """The first of each set of duplicates. A mixed text is meant to be close to the others of its topic."""
    first: dict[int, int] = {}
    duplicates = {index for index, row in enumerate(rows) if first.setdefault(text_digest(row.text), index) != index}
    for earlier, later, _ in near_duplicates([row.text for row in rows]):
        one, other = rows[earlier], rows[later]
        if one.topic_id != other.topic_id or "mixed" not in (one.label, other.label):
            duplicates.add(later)
    tally.removed.update(("duplicate", rows[index].prompt_type or "human") for index in duplicates)
    return [row for index, row in enumerate(rows) if index not in duplicates]


def _split(rows: list[Row], config: CorpusConfig, tally: Tally) -> dict[str, list[Row]]:
    if len({row.topic_id for row in rows}) < len(SPLITS):
        raise InputError(f"{len(rows)} texts are left, too few for every split. {_losses(tally)}")
    records = [
        Record(str(index), row.text, fields=row.to_llmtrace(intervals=False), origin=f"topic {row.topic_id}")
        for index, row in enumerate(rows)
    ]
    valid, test = config.data.valid_share, config.data.test_share
    splits = divide(records, {"train": 1 - valid - test, "valid": valid, "test": test}, config.data.split_seed)
    return {name: [rows[int(record.id)] for record in split] for name, split in splits.items()}


def _losses(tally: Tally) -> str:
    losses = [f"{reason} ({origin}): {count}" for (reason, origin), count in tally.removed.most_common() if count]
    return f"Removed: {'; '.join(losses) or 'none'}."


def _write_rows(path: Path, rows: Sequence[Row], split: str, intervals: bool) -> None:
    if not rows:
        return
    with atomic(path) as partial, partial.open("w", encoding="utf-8", errors="replace") as file:
        for number, row in enumerate(rows):
            line = {"id": f"{path.parent.name}-{split}-{number}", **row.to_llmtrace(intervals)}
            file.write(json.dumps(line, ensure_ascii=False) + "\n")
