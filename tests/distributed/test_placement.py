"""Where features are kept changes the speed, and not the losses."""

import errno
import math
import os
import signal
import stat
from functools import partial

import pytest
import torch
from distributed import faults
from distributed.processes import distance, facts, fork, scores

from detectors.cache_dir import default_cache_dir
from detectors.cli.main import main
from detectors.encoder.config import EncoderConfig
from detectors.encoder.source import Source
from detectors.training.build import prepare
from detectors.training.config import load_config
from detectors.training.features import cache as feature_cache
from detectors.training.features import placement
from detectors.training.features.placement import Room
from detectors.training.features.store import DiskStore, MemoryStore

RUN = ["max_steps=5", "precision=fp32", "dropout=0", "tracking.every=1", "data.max_rows={train:60,valid:12,test:6}"]


@pytest.fixture(scope="module")
def on_disk(train):
    return train(*RUN, "cache.features=disk")


@pytest.fixture
def assert_same(on_disk, read_json):
    def losses(run):
        return [row["loss/intervals"] for row in read_json(run / "log.jsonl") if "loss/intervals" in row]

    def check(run):
        assert len(losses(run)) == 5
        assert losses(run) == pytest.approx(losses(on_disk), rel=1e-5)
        assert distance(run, on_disk) < 1e-5
        assert scores(run) == pytest.approx(scores(on_disk), abs=1e-4)

    return check


@pytest.fixture
def default_dir(monkeypatch, tmp_path):
    """The setting that names the default `cache.dir`, with features placed as on a GPU."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(feature_cache, "candidates", lambda config, on_gpu: placement.candidates(config, True))
    return f"cache.dir={default_cache_dir()}"


def with_room(monkeypatch, **room):
    free = dict.fromkeys(("gpu_while_encoding", "gpu", "host", "disk"), math.inf) | room
    monkeypatch.setattr(Room, "measure", lambda *_: Room(**free))


def test_the_default_folder_is_the_configs(monkeypatch):
    for home in ("/elsewhere", None):
        monkeypatch.setenv("XDG_CACHE_HOME", home) if home else monkeypatch.delenv("XDG_CACHE_HOME")
        assert placement.candidates(load_config([]), on_gpu=True) == ["gpu", "host", "disk"]


@pytest.mark.parametrize(
    ("overrides", "on_gpu", "places"),
    [
        ([], False, "disk host"),
        (["cache.dir=/scratch"], True, "disk gpu host"),
        (["sweep.parallel=true"], True, "disk gpu host"),
        (["phases=two_phase"], True, "host disk"),
        (["cache.features=host", "cache.dir=/scratch"], True, "host"),
    ],
)
def test_the_order_of_places(overrides, on_gpu, places):
    assert placement.candidates(load_config(overrides), on_gpu) == places.split()


@pytest.mark.parametrize(
    ("room", "disk_rate", "place"),
    [
        ({}, 0, "gpu"),
        ({"gpu_while_encoding": 1e5}, 0, "gpu"),
        ({"gpu_while_encoding": 1e5, "host": 0}, math.inf, "disk"),
        ({"gpu": 1e5}, 0, "host"),
        ({"gpu": 0, "host": 0}, 1, None),
        ({"gpu": 0, "host": 0, "disk": 0}, math.inf, None),
    ],
)
def test_each_place_gives_the_same_losses(train, assert_same, default_dir, monkeypatch, room, disk_rate, place):
    with_room(monkeypatch, **room)
    monkeypatch.setattr(placement, "_disk_bytes_per_second", lambda folder: disk_rate)
    run = train(*RUN, default_dir)
    assert facts(run).get("features") == place
    assert placement.DESCRIPTIONS.get(place, "will run at every step") in (run / "train.log").read_text()
    assert bool(list(default_cache_dir().rglob("states.bin"))) == (place == "disk")
    assert_same(run)


def test_what_the_gpu_cannot_take_beside_the_encoder_waits_in_host_memory():
    """The meta device stands in for a GPU."""
    store = MemoryStore(None, torch.device("meta"), on_device=True)
    store.device_room, batch = 100, type("Batch", (), {"nbytes": 80, "cpu": lambda self: torch.zeros(20)})()
    store.write([(b"first", torch.zeros(20, device="meta")), (b"second", torch.zeros(20))])
    assert store._kept(batch) is batch
    assert store._kept(batch).is_cpu
    store.move_to_device()
    assert all(states.is_meta for states in store._entries.values())


@pytest.mark.parametrize("size", [2, pytest.param(3, marks=pytest.mark.slow)])
def test_each_process_trains_on_the_rows_that_it_holds(settings, assert_same, on_disk, tmp_path, size):
    given = settings(*RUN, f"output={tmp_path}/run", f"cache.dir={tmp_path}/detectors")
    gpus = [partial(faults.see_a_gpu, 80e9), partial(faults.set_variables, {"XDG_CACHE_HOME": str(tmp_path)})]
    assert "in GPU memory" in fork(size, given, partial(faults.in_turn, gpus)).succeeded().text
    assert not list(tmp_path.rglob("states.bin"))
    assert_same(tmp_path / "run")


def test_a_sweep_in_one_launch_encodes_once(settings, tmp_path, read_json):
    given = settings(*RUN, "seed=1,2", "sanity_check=true", "cache.features=host", f"output={tmp_path}")
    assert fork(2, ["-m", *given]).succeeded().text.count("on a few rows") == 1
    assert facts(tmp_path / "0")["encoded_tokens"] > facts(tmp_path / "1")["encoded_tokens"] == 0
    assert facts(tmp_path / "1")["features"] == "host"


def test_a_sweep_too_large_for_the_gpu_still_encodes_once(settings, default_dir, monkeypatch, tmp_path):
    with_room(monkeypatch, gpu=0)
    assert main(["train", "-m", *settings(*RUN, default_dir, "seed=1,2", f"output={tmp_path}/sweep")]) == 0
    assert [facts(tmp_path / "sweep" / "1")[key] for key in ("features", "encoded_tokens")] == ["host", 0]


@pytest.fixture
def small_card(monkeypatch):
    """It holds the features or the encoder, and not both."""
    stores, make, load = [], MemoryStore.__init__, Source.load

    def full():
        return any(store.on_device and store._entries for store in stores)

    def load_if_room(*arguments, **options):
        if full() and options.get("quantize", True):  # an export loads its copy on the CPU
            raise torch.OutOfMemoryError("CUDA out of memory")
        return load(*arguments, **options)

    monkeypatch.setattr(MemoryStore, "__init__", lambda store, *given: stores.append(store) or make(store, *given))
    monkeypatch.setattr(Source, "load", load_if_room)
    monkeypatch.setattr(Room, "measure", lambda *_: Room(-1 if full() else 0, math.inf, math.inf, 0))


def test_a_trial_with_other_texts_clears_the_card_for_the_encoder(settings, default_dir, small_card, tmp_path):
    given = settings(*RUN, default_dir, "encoder.window=32,64", f"output={tmp_path}/sweep")
    assert main(["train", "-m", *given]) == 0
    assert [facts(tmp_path / "sweep" / number)["features"] for number in "01"] == ["gpu", "gpu"]


def test_a_resumed_sweep_loads_no_encoder_beside_its_features(settings, default_dir, small_card, tmp_path):
    given = ["-m", *settings(*RUN, default_dir, "seed=1,2", f"output={tmp_path}/sweep", "resume=true")]
    stop = partial(faults.signal_at, "detectors.training.optim:Optimizer.step", 2, signal.SIGTERM, 0)
    assert fork(1, given, stop).codes == [143]
    assert main(["train", *given, "sanity_check=true"]) == 0
    assert [facts(tmp_path / "sweep" / number)["resumed_from_step"] for number in "01"] == [3, 0]


def test_memory_that_torch_keeps_for_reuse_counts_as_free(monkeypatch):
    for name, value in {"mem_get_info": (26e9, 40e9), "memory_reserved": 14e9, "memory_allocated": 1e9}.items():
        monkeypatch.setattr(torch.cuda, name, lambda device, value=value: value)
    assert placement.free_gpu_bytes(torch.device("cuda")) == 39e9


def test_cards_of_different_sizes_encode_every_window(settings, assert_same, tmp_path):
    fork(2, settings(*RUN, f"output={tmp_path}", "cache.features=host"), have_a_card_of_its_own_size).succeeded()
    assert_same(tmp_path)


def have_a_card_of_its_own_size(rank):
    feature_cache.scoring_tokens = lambda model: 100 + 30 * rank


def test_a_write_that_fails_on_one_process_sends_all_to_the_next_place(settings, assert_same, tmp_path):
    full = OSError(errno.EDQUOT, "Disk quota exceeded")
    fails = partial(faults.raise_at, "detectors.training.features.store:DiskStore.write", 1, full, 1)
    outcome = fork(2, settings(*RUN, f"output={tmp_path}/run", f"cache.dir={tmp_path}/cache"), fails).succeeded()
    assert "warning: The features could not be kept on disk: [Errno 122] Disk quota exceeded" in outcome.text
    assert facts(tmp_path / "run")["features"] == "host"
    assert not list(tmp_path.rglob("states.bin"))
    assert_same(tmp_path / "run")


def test_a_gpu_that_runs_out_of_memory_gives_way_to_the_host(train, assert_same, default_dir, monkeypatch):
    def kept(store, states):
        if store.on_device:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return states

    with_room(monkeypatch)
    monkeypatch.setattr(MemoryStore, "_kept", kept)
    run = train(*RUN, default_dir)
    assert facts(run)["features"] == "host"
    assert_same(run)


def test_a_cache_folder_that_cannot_be_made_stops_nothing(train, assert_same, tmp_path):
    (tmp_path / "file").touch()
    assert_same(train(*RUN, f"cache.dir={tmp_path}/file/cache"))


def test_weights_yet_to_be_downloaded_take_their_room(train, tmp_path, monkeypatch):
    monkeypatch.setattr(placement, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(Source, "bytes_to_download", lambda source: 1e18)
    monkeypatch.setattr(DiskStore, "write", lambda *_: pytest.fail("features were written"))
    assert facts(train(*RUN, f"cache.dir={tmp_path}"))["features"] == "host"


@pytest.mark.slow
def test_the_hub_says_how_much_is_yet_to_be_downloaded(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    source = Source.resolve(EncoderConfig("sentence-transformers/all-MiniLM-L6-v2"))
    assert source.bytes_to_download() == pytest.approx(4 * 22.7e6, rel=0.01)  # its published count of parameters
    source.load(torch.device("cpu"), torch.float32)
    assert source.bytes_to_download() == 0


def test_the_measured_rates_are_of_the_right_order(settings, tmp_path):
    encoder = prepare(load_config(settings()), torch.device("cpu")).model.encoder
    assert 1e5 < placement._disk_bytes_per_second(tmp_path) < 1e12
    assert 1e2 < placement._tokens_per_second(encoder) < 1e10
    assert not list(tmp_path.iterdir())


def test_the_cache_is_private_expires_and_is_cleared_by_one_command(train, tmp_path, capsys):
    train(*RUN, f"cache.dir={tmp_path}")
    (store,) = tmp_path.glob("features-*/*")
    released = tmp_path / "features" / "v1-of-an-earlier-release"
    released.mkdir(parents=True)
    (released / "states.bin").write_bytes(bytes(3_000_000))
    (tmp_path / "notes.txt").write_text("the user's own")
    assert not any(stat.S_IMODE(path.stat().st_mode) & 0o077 for path in tmp_path.glob("*-*/**/*"))

    os.utime(store, (0, 0))
    assert main(["cache", "--dir", str(tmp_path)]) == 0
    assert f"{store.parent}: 3.0 MB" in capsys.readouterr().out
    assert not store.exists()
    assert {stat.S_IMODE(path.stat().st_mode) for path in tmp_path.iterdir() if path.is_dir()} == {0o700}

    assert main(["cache", "clear", "--dir", str(tmp_path)]) == 0
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]
