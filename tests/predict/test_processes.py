"""`detectors predict` as real processes: killed, several at once, and over many rows."""

import os
import random
import socket
import subprocess
import sys
import time

import pytest
import tiny

from detectors.cli.main import main

pytestmark = pytest.mark.slow
ENVIRONMENT = os.environ | {"OMP_NUM_THREADS": "1", "ACCELERATE_USE_CPU": "true", "GLOO_SOCKET_IFNAME": "lo"}


def job(run, folder, rows):
    rng = random.Random(0)
    texts = [{"id": f"r{row}", "text": tiny.sentence(rng, row % 2, 12) if row != 2500 else None} for row in range(rows)]
    tiny.write_rows(folder / f"{rows}.jsonl", texts)
    return ["predict", str(run), str(folder / f"{rows}.jsonl"), "--output", str(folder / f"{rows}-scored.jsonl")]


def test_two_processes_finish_what_a_killed_one_began(classify_run, tmp_path, read_json):
    arguments = job(classify_run, tmp_path, 9000)
    with subprocess.Popen([sys.executable, "-m", "detectors", *arguments], env=ENVIRONMENT) as process:
        while not list(tmp_path.glob(".unfinished-*/state.json")) and process.poll() is None:
            time.sleep(0.01)
        process.kill()
    assert not (tmp_path / "9000-scored.jsonl").exists()

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launch = f"--multi_gpu --num_processes 2 --num_machines 1 --main_process_ip 127.0.0.1 --main_process_port {port}"
    launch += " --mixed_precision no --dynamo_backend no -m detectors"
    command = [sys.executable, "-m", "accelerate.commands.launch", *launch.split(), *arguments]
    done = subprocess.run(command, env=ENVIRONMENT, capture_output=True, text=True, timeout=600)
    assert "Going on after row" in done.stderr and "Scored on 2 processes" in done.stderr, done.stderr
    assert done.returncode == 1

    assert main([*arguments[:-1], str(tmp_path / "alone.jsonl")]) == 1
    rows = read_json(tmp_path / "9000-scored.jsonl")
    assert [row["id"] for row in rows] == [f"r{row}" for row in range(9000)]
    for row, alone in zip(rows, read_json(tmp_path / "alone.jsonl"), strict=True):
        assert row.get("score") == pytest.approx(alone.get("score"), abs=1e-5)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_peak_memory_is_flat_from_10_000_to_100_000_rows(classify_run, tmp_path):
    code = (
        "import sys; from detectors.cli.main import main; main(sys.argv[1:]); print(open('/proc/self/status').read())"
    )
    peaks = {}
    for rows in (10_000, 100_000):
        command = [sys.executable, "-c", code, *job(classify_run, tmp_path, rows)]
        status = subprocess.run(command, env=ENVIRONMENT, capture_output=True, text=True, check=True).stdout
        peaks[rows] = int(status.partition("VmHWM:")[2].split()[0]) / 1024
        assert (tmp_path / f"{rows}-scored.jsonl").read_bytes().count(b"\n") == rows
    print(f"peak MiB: {peaks}")
    assert peaks[100_000] - peaks[10_000] < 15  # keeping the rows' texts alone would take more
