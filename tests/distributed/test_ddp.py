"""Every task on two processes, wrapped as on GPUs; and what would make the processes train different models."""

from functools import partial

import pytest
import tiny
import torch
from distributed import faults
from distributed.processes import distance, facts, fork

from detectors import Detector, precision
from detectors.cli.main import main
from detectors.training.optim import Optimizer

FEW = ["max_steps=3", "data.max_rows={train:40,valid:12,test:6}"]


@pytest.mark.parametrize(
    ("task", "encoder", "extra", "fsdp"),
    [
        ("detect", "mistral", [], False),
        ("classify", "mistral", [], False),
        ("joint", "mistral", [], False),
        ("pan_binary", "deberta", ["lang=all"], False),
        ("pan_collab", "deberta", ["lang=all"], False),
        ("classify", "mistral", ["phases=two_phase"], True),
    ],
)
def test_a_task_trains_on_two_processes(settings, corpus, read_json, tmp_path, task, encoder, extra, fsdp):
    if task == "pan_collab":
        for path in (corpus / "classify").iterdir():
            rows = [
                row | {"label": number % 6, "source": "ab"[number // 6 % 2]}
                for number, row in enumerate(read_json(path))
            ]
            tiny.write_rows(tmp_path / "six" / path.name, rows)
        extra = [*extra, f"data.path={tmp_path}/six"]
    given = settings(
        "max_steps=2",
        "sanity_check=true",
        f"output={tmp_path}/run",
        f"cache.dir={tmp_path}",
        *extra,
        task=task,
        encoder=encoder,
    )
    outcome = fork(2, given, fsdp=fsdp).succeeded()
    assert facts(tmp_path / "run")["world_size"] == 2
    assert ("Sharding the model" in outcome.text) == fsdp
    assert "Warning" not in outcome.text
    assert 0 <= Detector.load(tmp_path / "run" / "export").predict("the river")[0].score <= 1


def test_a_step_exchanges_gradients_in_its_last_pass_alone_and_pickles_nothing(settings, tmp_path, read_json):
    given = settings("max_steps=5", "micro_tokens=64", "tracking.every=1", f"output={tmp_path}/run")
    fork(2, given, partial(faults.note_collectives, tmp_path)).succeeded()
    _, first, *later = read_json(tmp_path / "events-1.jsonl")
    assert first[-2:] == ["sync", "pickle"]  # the checksum of the weights
    assert len(later) == 3
    for events in later:
        assert len(events) > 1
        assert events == ["no_sync"] * (len(events) - 1) + ["sync"]


def test_weights_that_no_pass_reaches_stop_nobody(settings, tmp_path):
    fork(2, settings(*FEW, "phases=full", f"output={tmp_path}", task="classify"), add_an_unused_weight).succeeded()
    assert facts(tmp_path)["steps"] == 3


def add_an_unused_weight(rank):
    from detectors.encoder.source import Source

    original = Source.load

    def load(*arguments, **options):
        model = original(*arguments, **options)
        model.unused = torch.nn.Parameter(torch.ones(3), requires_grad=False)
        return model

    Source.load = load


def test_fsdp_trains_a_users_head_whose_weights_take_part_on_one_process_alone(settings, tmp_path):
    given = settings(*FEW, "phases=full", "dropout=0", "precision=fp32", task="classify")
    for name, fsdp in (("copies", False), ("pieces", True)):
        fork(2, [*given, f"output={tmp_path / name}"], use_a_weight_on_the_first_process, fsdp).succeeded()
    assert distance(tmp_path / "copies", tmp_path / "pieces") < 1e-5


def use_a_weight_on_the_first_process(rank):
    from detectors.heads.base import register
    from detectors.heads.classifier import Classifier

    @register("classifier")
    class Shifted(Classifier):
        def __init__(self, *arguments):
            super().__init__(*arguments)
            self.shift = torch.nn.Parameter(torch.zeros(2))

        def forward(self, features):
            return super().forward(features) + (0 if rank else self.shift)


@pytest.mark.parametrize("setting", ["fp32", "bf16"])
def test_a_run_in_fp32_multiplies_in_fp32_on_a_gpu_too(train, monkeypatch, setting):
    original, rough = Optimizer.clip, []
    monkeypatch.setattr(
        Optimizer, "clip", lambda it: rough.append(torch.backends.cuda.matmul.allow_tf32) or original(it)
    )
    train(*FEW, f"precision={setting}")
    assert set(rough) == {setting == "bf16"}


@pytest.mark.parametrize(("drift", "noticed"), [(1, 1), (2, 3)])
def test_weights_that_differ_in_a_last_digit_end_the_run(settings, tmp_path, drift, noticed):
    outcome = fork(2, settings(*FEW, f"output={tmp_path}"), partial(faults.drift_at, drift, 1))
    assert outcome.codes == [2, 2]
    assert f"After step {noticed}, the weights of process 1 differ" in outcome.text
    assert not list(tmp_path.glob("checkpoints/*"))


def test_a_process_that_fails_alone_does_not_wait_to_leave_the_group(settings, tmp_path):
    leave = partial(faults.raise_at, "torch.distributed:destroy_process_group", 1, AssertionError("it left"), 1)
    fail = partial(faults.raise_at, "detectors.training.optim:Optimizer.clip", 2, RuntimeError("a fault"), 1)
    outcome = fork(2, settings(*FEW, f"output={tmp_path}"), partial(faults.in_turn, [leave, fail]))
    assert all(outcome.codes)
    assert "RuntimeError: a fault" in outcome.outputs[1]
    assert "it left" not in outcome.text


def test_the_processes_need_no_second_group(settings, tmp_path):
    """On GPUs it would be gloo's, which cannot connect where the host's name resolves to loopback."""
    forbid = partial(faults.raise_at, "torch.distributed:new_group", 1, AssertionError("a second group"), 0)
    fork(2, settings(*FEW, f"output={tmp_path}"), forbid).succeeded()


def variables_of(*options):
    """What accelerate's launcher gives its processes for these options."""
    from accelerate.commands import launch
    from accelerate.utils import launch as variables

    arguments, *_ = launch._validate_launch_command(launch.launch_command_parser().parse_args([*options, "train.py"]))
    if arguments.use_deepspeed:
        arguments.deepspeed_fields_from_accelerate_config = ""
        return variables.prepare_deepspeed_cmd_env(arguments)[1]
    return variables.prepare_multi_gpu_env(arguments)


@pytest.mark.parametrize(
    ("options", "name"),
    [
        ("--use_deepspeed", "DEEPSPEED"),
        ("--multi_gpu --mixed_precision fp16", "mixed_precision: fp16"),
        ("--multi_gpu --dynamo_backend inductor", "dynamo_backend: INDUCTOR"),
        ("--use_fsdp --fsdp_offload_params true", "fsdp_offload_params"),
        ("--use_fsdp --fsdp_sharding_strategy HYBRID_SHARD", "fsdp_sharding_strategy: HYBRID_SHARD"),
        ("--use_fsdp --fsdp_activation_checkpointing true", "fsdp_activation_checkpointing"),
        ("--use_fsdp", None),
        ("--multi_gpu --mixed_precision bf16", None),
    ],
)
def test_a_launcher_setting_is_honoured_or_refused_by_name(settings, monkeypatch, capsys, options, name):
    for variable, value in variables_of("--num_processes", "2", "--main_process_port", "0", *options.split()).items():
        monkeypatch.setenv(variable, value)
    assert main(["train", *settings("dry_run=true")]) == (2 if name else 0)
    assert not name or f"asks for {name}" in capsys.readouterr().err.replace("distributed_type: ", "")


def test_gpus_that_torch_cannot_use_are_named(monkeypatch, caplog):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 8)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert precision.default_device.__wrapped__() == torch.device("cpu")
    assert "8 GPUs that torch cannot use" in caplog.text
