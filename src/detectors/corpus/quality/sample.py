"""The texts and pairs that are measured."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from detectors.corpus.quality.config import QualityConfig
from detectors.corpus.reading import language_of
from detectors.data.names import AUTHORS
from detectors.data.selection import shuffle_key
from detectors.errors import InputError
from detectors.records import Record

MAX_CHARACTERS = 100_000
"""In characters. Edit distance is quadratic."""


@dataclass(frozen=True, slots=True)
class Text:
    text: str
    label: str
    lang: str
    generator: str
    prompt_type: str
    topic: str | None


@dataclass(frozen=True)
class Sample:
    texts: list[Text]
    pairs: list[tuple[Text, Text]]
    """Human, then machine."""
    rows: dict[str, int]
    """How many rows of each label the corpus has, and how many could not be used."""


def draw_sample(records: Sequence[Record], config: QualityConfig) -> Sample:
    usable, rows = [], Counter[str]()
    for record in sorted(records, key=lambda record: shuffle_key(record.text, config.seed)):
        label = record.fields.get("label")
        if label not in AUTHORS:
            rows["with another label or none"] += 1
        elif len(record.text) > MAX_CHARACTERS:
            rows[f"over {MAX_CHARACTERS:,} characters"] += 1
        else:
            rows[label] += 1
            usable.append(_text(record, label))
    if not rows["human"] or not (rows["ai"] or rows["mixed"]):
        raise InputError(f"{config.data.path} needs human texts and ai or mixed ones. Its rows are: {dict(rows)}.")
    sources = {text.topic: text for text in usable if text.label == "human" and text.topic}
    paired = _first_of_each_kind(
        (text for text in usable if text.label != "human" and text.topic in sources), config.pairs
    )
    return Sample(
        _first_of_each_kind(usable, config.texts), [(sources[text.topic or ""], text) for text in paired], dict(rows)
    )


def _text(record: Record, label: str) -> Text:
    generator, prompt_type = (record.fields.get(key) or "unknown" for key in ("model", "prompt_type"))
    encodable = record.text.encode(errors="replace").decode()
    return Text(encodable, label, language_of(record), generator, prompt_type, record.fields.get("topic_id"))


def _first_of_each_kind(texts: Iterable[Text], count: int) -> list[Text]:
    kinds = defaultdict(list)
    for text in texts:
        kinds[text.lang, text.label].append(text)
    return [text for kind in kinds.values() for text in kind[:count]]
