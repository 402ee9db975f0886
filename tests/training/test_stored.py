"""Rows, tokens and windows come back from the cache exactly as they were, and never from a stale entry."""

import datetime
import logging
import multiprocessing
import os
import shutil
import threading
import time
import tracemalloc
from dataclasses import replace

import numpy as np
import pyarrow
import pyarrow.parquet
import pytest
import tiny
import torch
import xxhash

from detectors.cache_dir import section, tidy
from detectors.data import cache as dataset_cache
from detectors.data import cached_dataset as rows
from detectors.data.cache import DatasetCache
from detectors.data.cached_dataset import cached_dataset
from detectors.data.config import DataConfig
from detectors.data.dataset import load_dataset
from detectors.errors import InputError
from detectors.heads import register
from detectors.heads.classifier import Classifier
from detectors.text.identity import digests_of
from detectors.text.windows import Windower
from detectors.training.build import prepare
from detectors.training.config import load_config

ITEMS = [b"one", b"", b"three" * 100]


@pytest.fixture
def fresh(tmp_path):
    return lambda: DatasetCache(section(tmp_path / "cache", "texts"))


def fetched(cache, make=lambda: ITEMS, kind="kind", inputs=1):
    with cache.entry(kind, inputs) as entry:
        if entry.table is None:
            entry.table = pyarrow.table({"item": make()})
    return entry.table["item"]


@pytest.fixture
def prepared(settings, tmp_path):
    def run(*extra, **choices):
        return prepare(load_config(settings(f"cache.dir={tmp_path}/cache", *extra, **choices)), torch.device("cpu"))

    return run


def entries(tmp_path):
    return [path for path in tmp_path.glob("cache/texts-*/*") if path.suffix != ".lock"]


def never(*_):
    pytest.fail("it was worked out again")


def described(window):
    return window.record, window.extent, window.zone, np.stack([window.ids, window.starts, window.ends]).tolist()


def assert_as_without_a_cache(setup):
    dataset, model = load_dataset(setup.config.data, setup.config.languages), setup.model
    windower, rng = model.encoder.source.windower, np.random.default_rng(0)
    assert replace(setup.dataset, splits={name: list(rows) for name, rows in setup.dataset.splits.items()}) == dataset
    texts = windower.tokenize(dataset.splits["train"])
    assert [text.words for text in setup.texts["train"]] == [text.words for text in texts]
    assert setup.texts["train"].lengths.tolist() == [len(text.ids) for text in texts]
    assert setup.texts["train"].fingerprint == xxhash.xxh3_128_hexdigest(b"".join(text.ids.tobytes() for text in texts))
    assert set(setup.seen.tolist()) == set(digests_of(dataset.splits["train"]).tolist())
    windows = [window for text in texts for window in windower.cut(text)]
    windows = [one for one in windows if any(head.target(one, rng) is not None for head in model.heads.values())]
    listed = setup.training_windows
    assert list(map(described, listed)) == list(map(described, windows))
    assert listed.lengths.tolist() == list(map(len, windows))
    assert listed.keys.tolist() == [one.key for one in windows]
    assert listed.datasets.tolist() == [str(one.record.fields.get("dataset")) for one in windows]


def test_a_second_run_reads_and_tokenises_nothing(prepared, monkeypatch):
    cold = prepared("encoder.window=24", task="joint")
    assert_as_without_a_cache(cold)
    with monkeypatch.context() as patch:
        for owner, name in ((rows, "load_dataset"), (Windower, "tokenize"), (Classifier, "fit_config")):
            patch.setattr(owner, name, never)
        warm = prepared("encoder.window=24", task="joint")
    assert warm.config == cold.config
    assert_as_without_a_cache(warm)


def test_a_change_of_settings_never_meets_a_stale_entry(prepared, corpus, tmp_path, read_json):
    data = shutil.copytree(corpus / "classify", tmp_path / "data")
    tiny.write_rows(
        data / "train.jsonl", [row | {"text": "\u200b".join(row["text"])} for row in read_json(data / "train.jsonl")]
    )
    given = [f"data.path={data}", "encoder.window=24"]
    changes = ["seed=0", "encoder.window=32", "encoder.overlap=0", "encoder.undisguise=false", "data.max_rows.train=30"]
    for change in [*changes, "lang=en", "heads.authorship.only.data_type=news"]:
        assert_as_without_a_cache(prepared(*given, change, task="classify"))
    assert_as_without_a_cache(prepared(*given, task="classify", encoder="llama"))


def test_a_users_own_head_is_asked_every_time(prepared):
    @register("choosy")
    class Choosy(Classifier):
        shortest = 0

        def target(self, window, rng):
            return super().target(window, rng) if len(window) > self.shortest else None

    every = len(prepared("heads.authorship.kind=choosy", task="classify").training_windows)
    Choosy.shortest = 10_000
    assert len(prepared("heads.authorship.kind=choosy", task="classify").training_windows) == 0 < every


@pytest.mark.parametrize("setting", ["cache.enabled=false", "dry_run=true", "cache.max_gb=0"])
def test_nothing_is_stored_where_it_may_not_be(prepared, tmp_path, setting):
    assert_as_without_a_cache(prepared(setting))
    assert not entries(tmp_path)


@pytest.fixture
def small(tmp_path):
    def write(**changed):
        (folder := tmp_path / "data").mkdir(exist_ok=True)
        for split in ("train", "valid"):
            tiny.write_rows(folder / f"{split}.jsonl", [{"id": split, "text": f"{split} a"} | changed])
        return DataConfig(path=str(folder))

    return write


def test_an_edit_that_keeps_size_and_time_is_seen(small, fresh, tmp_path):
    config, path = small(label="aa"), tmp_path / "data/train.jsonl"
    cached_dataset(config, [], fresh())
    before = path.stat()
    small(label="bb")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert cached_dataset(config, [], fresh()).splits["train"][0].fields["label"] == "bb"


def test_an_edit_of_the_truth_file_is_seen(small, fresh, tmp_path):
    config = replace(small(), truth=str(tmp_path / "truth.jsonl"))
    for label in ("ai", "human"):
        tiny.write_rows(tmp_path / "truth.jsonl", [{"id": name, "label": label} for name in ("train", "valid")])
        assert cached_dataset(config, [], fresh()).splits["train"][0].fields["label"] == label


def test_a_file_that_changes_while_it_is_read_is_not_stored(small, fresh, tmp_path, monkeypatch):
    monkeypatch.setattr(rows, "load_dataset", lambda *given: small(label="ai") and load_dataset(*given))
    with pytest.raises(InputError, match=r"train\.jsonl changed while"):
        cached_dataset(small(), [], fresh())
    assert not entries(tmp_path)


def test_awkward_values_come_back(fresh, tmp_path):
    (folder := tmp_path / "data").mkdir()
    row = '{"id": 7, "text": " \\ud800\\u0000\\"] я\\r\\n", "spans": [[1, 3]], "x": [{"a": 123456789012345678901}]}'
    (folder / "train.jsonl").write_text(row, encoding="utf-8")
    day = datetime.date(2020, 1, 2)
    pyarrow.parquet.write_table(pyarrow.table({"text": ["b"], "day": [day]}), folder / "valid.parquet")
    config = DataConfig(path=str(folder))
    splits = cached_dataset(config, [], fresh()).splits
    assert list(splits["train"]) == load_dataset(config).splits["train"]
    assert splits["valid"][0].fields["day"] == str(day)


def test_warnings_are_shown_once_cold_and_once_warm(small, fresh, tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("detectors"), "handlers", [])
    config = replace(small(), invalid="skip")
    with (tmp_path / "data/train.jsonl").open("a") as file:
        file.write("\n100% broken\n")
    (tmp_path / "data/notes.txt").write_text("unread")
    for _ in range(2):
        caplog.clear()
        assert len(cached_dataset(config, [], fresh()).left_out) == 1
        assert [message[:8] for message in caplog.messages] == ["Not read", "Rows lef"]


def test_new_source_code_makes_new_entries(tmp_path, monkeypatch):
    monkeypatch.setattr(dataset_cache, "__file__", str(tmp_path / "data" / "cache.py"))
    versions = set()
    for code in ("a = 1", "a = 2"):
        (tmp_path / "step.py").write_text(code)
        versions.add(dataset_cache.code_version.__wrapped__())
    assert len(versions) == 2


def test_only_the_owner_can_read_an_entry(fresh, tmp_path):
    fetched(fresh())
    (path,) = entries(tmp_path)
    assert not any(one.stat().st_mode & 0o077 for one in (path.parent, path, *path.iterdir()))


@pytest.mark.parametrize("name", ["table.arrow", "notes.json"])
@pytest.mark.parametrize("kept", [0, 10, -1, -20, None])
def test_a_damaged_entry_is_made_again(fresh, tmp_path, name, kept):
    fetched(fresh())
    (path,) = entries(tmp_path)
    (path / name).write_bytes((path / name).read_bytes().replace(b"one", b"two")[:kept])
    assert fetched(fresh()).to_pylist() == fetched(fresh(), never).to_pylist() == ITEMS


@pytest.mark.parametrize("fault", ["full", "not a folder"])
def test_a_disk_that_cannot_keep_it_costs_only_memory(fresh, tmp_path, caplog, monkeypatch, fault):
    if fault == "full":
        usage = shutil.disk_usage(tmp_path)._replace(free=2e9 + 100)
        monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    else:
        (tmp_path / "cache").write_text("")
    cache = fresh()
    assert [fetched(cache, inputs=number).to_pylist() for number in (1, 2)] == [ITEMS, ITEMS]
    assert caplog.text.count("stay in memory") == 1
    assert not entries(tmp_path)


def test_old_and_abandoned_entries_go_and_open_ones_stay_readable(fresh, tmp_path):
    opened = fetched(fresh(), kind="old")
    (old,) = entries(tmp_path)
    os.utime(old, (0, 0))
    (old.parent / f".partial-0-new-{dataset_cache.digest(1)}").write_text("half")
    tidy(tmp_path / "cache")
    fetched(fresh(), kind="new")
    assert [path.name[:3] for path in entries(tmp_path)] == ["new"]
    assert opened.to_pylist() == ITEMS


def test_of_several_processes_one_does_the_work(fresh, tmp_path):
    def make():
        (tmp_path / f"made-{os.getpid()}").touch()
        time.sleep(0.3)
        return ITEMS

    def fetch():
        assert fetched(fresh(), make).to_pylist() == ITEMS

    processes = [multiprocessing.get_context("fork").Process(target=fetch) for _ in range(3)]
    for process in processes:
        process.start()
    assert [process.join(60) or process.exitcode for process in processes] == [0, 0, 0]
    assert len(list(tmp_path.glob("made-*"))) == 1


def test_a_pipe_is_read_once(fresh, tmp_path):
    os.mkfifo(path := tmp_path / "rows.csv")
    threading.Thread(target=path.write_text, args=["text,split\na,train\nb,valid\n"], daemon=True).start()
    assert cached_dataset(DataConfig(path=str(path)), [], fresh()).splits["valid"][0].text == "b"


def test_stored_rows_are_not_held_in_memory(small, fresh):
    config = replace(small(text="word " * 200_000), leaks="keep")
    cached_dataset(config, [], fresh())
    tracemalloc.start()
    before = pyarrow.total_allocated_bytes()
    dataset = cached_dataset(config, [], fresh())
    characters = sum(len(record.text) for records in dataset.splits.values() for record in records)
    held = tracemalloc.get_traced_memory()[0] + pyarrow.total_allocated_bytes() - before
    tracemalloc.stop()
    assert held < characters / 10
