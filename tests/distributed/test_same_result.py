"""The number of processes and of accumulated batches changes the speed, and not the result."""

from functools import partial

import pytest
from distributed import faults
from distributed.processes import distance, facts, fork, scores

TWENTY_STEPS = [
    "dropout=0",
    "precision=fp32",
    "max_steps=20",
    "preset.frozen.batch_tokens=256",
    "preset.tuned.batch_tokens=256",
]
TASKS = {"detect": [], "joint": ["phases=two_phase", "+head@heads.domain=domain"]}


def run_on(size, settings, folder, task, *extra, encoder="bert"):
    output = folder / f"run-{size}"
    given = [*TWENTY_STEPS, *TASKS[task], f"cache.dir={folder}/cache-{size}", f"output={output}", *extra]
    fork(size, settings(*given, task=task, encoder=encoder), partial(faults.note_steps, folder)).succeeded()
    assert facts(output)["world_size"] == size
    return output


def assert_same(run, other):
    print(f"{other.name}: the weights differ by at most {distance(run, other):.1e}")
    assert distance(run, other) < 1e-5
    # The tiny DeBERTa turns a last digit of its weights, 1e-7, into 2e-5 of a probability.
    assert scores(other) == pytest.approx(scores(run), abs=1e-4)


def test_two_processes_give_the_result_of_one(settings, tmp_path, read_json):
    one, two = (run_on(size, settings, tmp_path, "detect") for size in (1, 2))
    assert_same(one, two)
    assert facts(one)["steps"] == 20
    assert facts(one)["encoded_tokens"] == facts(two)["encoded_tokens"]
    assert [row["id"] for row in read_json(two / "predictions.jsonl")] == [f"detect-test-{n}" for n in range(41)]
    assert [row["step"] for row in read_json(two / "log.jsonl")] == [
        row["step"] for row in read_json(one / "log.jsonl")
    ]


@pytest.mark.slow
@pytest.mark.parametrize(("task", "encoder"), [("detect", "mistral"), ("joint", "bert"), ("joint", "deberta")])
def test_one_two_and_three_processes_agree_on_awkward_steps(settings, tmp_path, read_json, task, encoder):
    one, two, three = (run_on(size, settings, tmp_path, task, encoder=encoder) for size in (1, 2, 3))
    assert_same(one, two)
    assert_same(one, three)
    assert facts(one)["steps"] == (40 if task == "joint" else 20)
    for size in (2, 3):
        steps = [step for path in tmp_path.glob(f"steps-{size}-*") for step in read_json(path)]
        assert any(step["rows"] % size for step in steps)
        assert any(set(step["labels"]) == {"human"} for step in steps)
        if task == "joint":
            assert any(step["labelled"]["authorship"] and not step["labelled"]["intervals"] for step in steps)


@pytest.mark.slow
def test_a_process_with_no_row_in_a_step_changes_nothing(settings, tmp_path, read_json):
    extra = ["phases=lora", "phases.0.batch_rows=2", "loss_weights=learned"]
    one, three = (run_on(size, settings, tmp_path, "joint", *extra, encoder="mistral") for size in (1, 3))
    assert_same(one, three)
    assert not any(step["labelled"]["authorship"] for step in read_json(tmp_path / "steps-3-2.jsonl"))


@pytest.mark.slow
def test_crops_and_accumulation_do_not_depend_on_the_processes(settings, tmp_path):
    extra = ["phases.0.crop={min_tokens:10}", "precision=fp32"]
    one = run_on(1, settings, tmp_path, "detect", *extra)
    assert_same(one, run_on(2, settings, tmp_path, "detect", *extra, "micro_tokens=64"))
