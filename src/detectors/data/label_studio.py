"""Label Studio's JSON export: tasks with `data` and `annotations`."""

from itertools import accumulate
from typing import Any

from detectors.data.intervals import LabelReader, Spans, as_list, from_pairs
from detectors.data.problems import RowError, brief


def flatten_task(row: dict[str, Any]) -> dict[str, Any]:
    """A task as an ordinary row. Any other row is returned as it is."""
    if "annotations" in row and isinstance(row.get("data"), dict):
        return {"id": row.get("id"), **row["data"], "annotations": row["annotations"]}
    return row


def is_regions(value: Any) -> bool:
    """Whether a cell holds regions, as the `label` column of the JSON-MIN and CSV exports does."""
    if isinstance(value, str):
        return value.startswith("[{") and '"start"' in value
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict) and "start" in value[0]


def has_quotations(value: Any) -> bool:
    """Whether a cell's regions quote the words that they cover, which `from_regions` checks."""
    return isinstance(value, list | str) and '"text":' in str(value).replace("'", '"')


def from_annotations(value: Any, text: str, read_label: LabelReader) -> tuple[Spans | None, str | None]:
    """The intervals and the choice of label on which a task's annotations agree."""
    answers = set()
    for annotation in as_list(value):
        if not isinstance(annotation, dict):
            raise RowError(f"{brief(annotation)} is not an annotation")
        if annotation.get("was_cancelled"):
            continue
        values = [result.get("value") for result in as_list(annotation.get("result")) if isinstance(result, dict)]
        regions = [item for item in values if isinstance(item, dict) and "start" in item]
        choices = [item["choices"] for item in values if isinstance(item, dict) and item.keys() == {"choices"}]
        if len(choices) > 1:
            raise RowError(f"it has several choices, {brief(choices)}, where one label is expected")
        label = read_label(choices[0]) if choices else None
        answers.add((from_regions(regions, text, read_label) if regions or not choices else None, label))
    if len(answers) != 1:
        raise RowError("its annotations disagree; keep one" if answers else "the task has not been annotated")
    return answers.pop()


def from_regions(value: Any, text: str, read_label: LabelReader) -> Spans:
    """Regions checked against the words they quote, as a browser may count an emoji as two characters."""
    regions = as_list(value)
    if not all(_quotes(region, text) for region in regions):
        units = accumulate((1 + (character > "\uffff") for character in text), initial=0)
        points = {unit: point for point, unit in enumerate(units)}
        moved = [_moved(region, points) for region in regions]
        for region, candidate in zip(regions, moved, strict=True):
            if not _quotes(candidate, text):
                raise RowError(f"the text at {region['start']} to {region['end']} is not {brief(region.get('text'))}")
        regions = moved
    return from_pairs(regions, text, read_label)


def _has_offsets(region: Any) -> bool:
    return isinstance(region, dict) and isinstance(region.get("start"), int) and isinstance(region.get("end"), int)


def _moved(region: Any, points: dict[int, int]) -> Any:
    return (
        region | {edge: points.get(region[edge], -1) for edge in ("start", "end")} if _has_offsets(region) else region
    )


def _quotes(region: Any, text: str) -> bool:
    if not _has_offsets(region) or not isinstance(region.get("text"), str):
        return True
    # The export writes a line break inside a quotation as a backslash and an n.
    found, quoted = (
        part.replace("\\n", "\n").split() for part in (text[region["start"] : region["end"]], region["text"])
    )
    return bool(found == quoted)
