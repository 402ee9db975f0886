"""Real rows of each benchmark, against the rules that their publishers give."""

import csv
import json

import pytest
from data.data_files import SHARED, needs_shared, read_preset

from detectors.errors import InputError

NATIVE = SHARED / "native"
pytestmark = needs_shared


def raw(name):
    with (NATIVE / name).open(encoding="utf-8") as file:
        return [json.loads(line) for line in file] if name.endswith("l") else json.load(file)


def machine_part(record):
    return "".join(record.text[start:end] for start, end in record.spans)


def test_semeval():
    name = "semeval24_subtaskC_dev.jsonl"
    for record, row in zip(read_preset("semeval24c", NATIVE / name), raw(name), strict=True):
        assert (record.id, record.text) == (row["id"], row["text"])
        assert machine_part(record) == " ".join(row["text"].split(" ")[row["label"] :])
        assert record.fields["label"] == ("mixed" if row["label"] else "ai")


@pytest.mark.parametrize(
    ("preset", "name"), [("seqxgpt", "seqxgpt_gpt3_lines.jsonl"), ("coauthor", "coauthor_author_formatted_data.jsonl")]
)
def test_prompt_lengths(preset, name):
    for record, row in zip(read_preset(preset, NATIVE / name), raw(name), strict=True):
        assert record.text == row["text"]
        assert machine_part(record) == row["text"][row["prompt_len"] :]
        assert record.fields["label"] == {0: "ai", len(row["text"]): "human"}.get(row["prompt_len"], "mixed")


@pytest.mark.parametrize(
    ("preset", "name", "columns"),
    [
        ("m4", "m4_arxiv_llama2.jsonl", {"human_text": "human", "machine_text": "ai"}),
        ("mixset", "mixset_gpt4_complete.json", {"HWT_sentence": "human", "gpt4_complete_output": "mixed"}),
        ("mixset", "mixset_MGT_polish_token.json", {"MGT_sentence": "ai", "polish_token_output": "mixed"}),
    ],
)
def test_rows_of_two_texts(preset, name, columns):
    records = read_preset(preset, NATIVE / name)
    expected = [(row[column], label, None) for row in raw(name) for column, label in columns.items()]
    assert [(record.text, record.fields["label"], record.spans) for record in records] == expected
    topics = [record.fields["topic_id"] for record in records]
    assert topics[::2] == topics[1::2]
    assert len(set(topics)) == 30
    assert all((record.fields.get("model") == "human") == (record.fields["label"] == "human") for record in records)


def test_roft():
    name = "roft_generations_gpt2-medium_nyt.json"
    for record, row in zip(read_preset("roft", NATIVE / name), raw(name)["generations"], strict=True):
        ((start, _),) = record.spans
        assert record.text[:start].split() == " ".join(row["prompt"]).split()
        assert machine_part(record).split() == " ".join(row["generation"]).split()


def test_pan_with_its_truth_file():
    records = read_preset("pan_binary", NATIVE / "pan26_dataset.jsonl", f"data.truth={NATIVE}/pan26_test-truth.jsonl")
    truth = {row["id"]: ["human", "ai"][row["label"]] for row in raw("pan26_test-truth.jsonl")}
    assert {record.id: record.fields["label"] for record in records} == truth


def test_ruatd_guesses_are_labels_only_on_request():
    path = NATIVE / "ruatd_human_baseline.csv"
    with path.open(encoding="utf-8", newline="") as file:
        expected = [(row["text"], {"H": "human", "M": "ai"}[row["majority_vote"]]) for row in csv.DictReader(file)]
    assert not any("label" in record.fields for record in read_preset("ruatd", path))
    records = read_preset("ruatd", path, "data.columns.label=majority_vote")
    assert [(record.text, record.fields["label"]) for record in records] == expected
    with pytest.raises(InputError, match="no column 'text' among 'Id', 'Class'"):
        read_preset("ruatd", NATIVE / "ruatd_sample_submit_binary.csv")
