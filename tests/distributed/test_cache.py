"""The feature cache gives what the encoder would, or else the encoder runs."""

import os
import shutil
from dataclasses import replace

import numpy as np
import pytest
import safetensors.torch
import torch
from distributed.processes import distance, facts

from detectors.distributed import DistributedContext
from detectors.encoder.module import Encoder
from detectors.errors import InputError
from detectors.training.build import prepare
from detectors.training.config import load_config
from detectors.training.features.cache import CacheBuilder

FEW = ["max_steps=4", "data.max_rows={train:30,valid:9,test:3}"]


@pytest.fixture
def filled(settings, tmp_path):
    """`filled(*overrides)` fills one cache folder, and gives the setup, the cache and the tokens encoded."""
    base = load_config(settings(*FEW, "precision=fp32", f"cache.dir={tmp_path}/cache"))

    def fill(precision="fp32", **encoder):
        config = replace(base, precision=precision, encoder=replace(base.encoder, **encoder))
        setup = prepare(config, torch.device("cpu"))
        windows = setup.training_windows, setup.texts["valid"].select([]).windows(setup.cache), np.empty(0, int)
        cache = CacheBuilder(setup.model, config, DistributedContext(), *windows, {}).build(1)
        return setup, cache, cache.encoded_tokens

    return fill


def test_it_holds_the_encoders_states_and_zero_padding(filled):
    setup, cache, encoded = filled()
    windows = setup.training_windows
    assert encoded == sum(map(len, windows))
    for window, stored in zip(windows, cache.training.read(windows).tokens, strict=True):
        alone = setup.model.encoder([window]).tokens[0]
        torch.testing.assert_close(stored[: len(window)], alone, atol=1e-5, rtol=0)
        assert not stored[len(window) :].any()


def test_other_weights_layers_and_precisions_are_encoded_anew(filled, encoders, tmp_path):
    *_, everything = filled()
    copy = shutil.copytree(encoders("bert"), tmp_path / "copy")
    assert filled(name=str(copy))[2] == 0
    weights = safetensors.torch.load_file(copy / "model.safetensors")
    weights["embeddings.LayerNorm.bias"] += 1
    safetensors.torch.save_file(weights, copy / "model.safetensors")
    for change in ({"name": str(copy)}, {"layer": 1}, {"precision": "bf16"}):
        assert filled(**change)[2] == everything


def test_an_interrupted_write_leaves_nothing_that_is_read(filled, monkeypatch, tmp_path):
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(np, "save", lambda *_: 1 / 0)
        filled()
    assert not list(tmp_path.rglob("states.bin"))
    _, cache, everything = filled()
    (shard,) = cache.training.folder.iterdir()
    killed = shard.rename(shard.with_name(".partial-killed"))
    assert filled()[2] == everything
    assert killed.exists()  # another run may still be writing it
    os.utime(killed, (0, 0))
    assert filled()[2] == 0
    assert not killed.exists()


@pytest.mark.parametrize("name", ["states.bin", "index.npy"])
def test_a_truncated_shard_is_encoded_again(filled, tmp_path, name):
    *_, everything = filled()
    (path,) = tmp_path.rglob(name)
    os.truncate(path, path.stat().st_size // 2)
    assert filled()[2] == everything


def test_a_changed_byte_is_never_trained_on(filled, tmp_path):
    setup, cache, everything = filled()
    (path,) = tmp_path.rglob("states.bin")
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)
    with pytest.raises(InputError, match="damaged"):
        cache.training.read(setup.training_windows)
    assert not path.exists()
    assert filled()[2] == everything


def test_another_head_setting_does_not_run_the_encoder(train, monkeypatch):
    train(*FEW)
    monkeypatch.setattr(Encoder, "forward", lambda *_: pytest.fail("the encoder ran"))
    assert facts(train(*FEW, "heads.intervals.num_queries=9"))["encoded_tokens"] == 0


@pytest.mark.parametrize("task", ["detect", "classify"])
def test_without_room_the_encoder_runs_at_each_step_to_the_same_result(train, tmp_path, read_json, caplog, task):
    given = [*FEW, "phases=frozen", "precision=fp32", "dropout=0", "tracking.every=1", f"cache.dir={tmp_path}"]
    uncached = train(*given, "cache.max_gb=0", task=task)
    assert "the encoder will run at every step" in caplog.text
    assert not list(tmp_path.rglob("states.bin"))
    cached = train(*given, task=task)
    losses = [
        [value for row in read_json(run / "log.jsonl") for key, value in row.items() if key.startswith("loss/")]
        for run in (cached, uncached)
    ]
    assert len(losses[0]) == 4
    assert losses[0] == pytest.approx(losses[1], rel=1e-5)
    assert distance(cached, uncached) < 1e-5
