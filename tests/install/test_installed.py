"""The package as users get it: in a new environment, away from the checkout, with no extra."""

import json
import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from distributed.processes import ON_THE_CPU, ROOT, facts, free_port
from packaging.requirements import Requirement
from packaging.version import Version

pytestmark = pytest.mark.slow

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


class Environment:
    def __init__(self, folder):
        self.folder, self.programs = folder, folder / "venv" / "bin"
        subprocess.run([sys.executable, "-m", "venv", folder / "venv"], check=True)

    def run(self, program, *arguments, status=0):
        variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"} | ON_THE_CPU
        command = [self.programs / program, *arguments]
        done = subprocess.run(command, cwd=self.folder, env=variables, capture_output=True, text=True, timeout=1800)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr

    def install(self, *arguments):
        return self.run("pip", "install", "--no-compile", *arguments)

    def launch(self, *arguments):
        address = ["--main_process_ip", "127.0.0.1", "--main_process_port", str(free_port())]
        return self.run("accelerate", "launch", "--multi_gpu", "--num_processes", "2", *address, *arguments)


def oldest_releases():
    for requirement in map(Requirement, PROJECT["dependencies"]):
        (floor,) = (Version(bound.version) for bound in requirement.specifier if bound.operator == ">=")
        yield f"{requirement.name}=={floor.major}.{floor.minor}.*"


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as a commit of its own."""
    folder = tmp_path_factory.mktemp("repository")
    for name in ("src", "conf"):
        shutil.copytree(ROOT / name, folder / name)
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    for step in ("init", "add .", "commit --message test"):
        git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com", *step.split()]
        subprocess.run(git, cwd=folder, check=True, capture_output=True)
    return folder


@pytest.fixture(scope="module", params=["wheel", "git"])
def installed(request, repository, tmp_path_factory):
    """The wheel gets the oldest releases that the ranges allow, and the git URL the newest."""
    environment = Environment(tmp_path_factory.mktemp(request.param))
    environment.install("torch==2.13.0")
    if request.param == "wheel":
        environment.run("pip", "wheel", "--no-deps", "--wheel-dir", "dist", repository)
        environment.install(*environment.folder.glob("dist/*.whl"), *oldest_releases())
    else:
        environment.install(f"git+{repository.as_uri()}")
    yield environment
    shutil.rmtree(environment.folder / "venv")


def test_it_trains_evaluates_and_predicts_with_a_users_own_configs(installed, settings, corpus, read_json):
    folder, data = installed.folder, corpus / "detect"
    for name, text in {
        "head/genre.yaml": "kind: classifier\ncolumn: data_type",
        "data/mine.yaml": f"path: {data}",
    }.items():
        (folder / "mine" / name).parent.mkdir(parents=True)
        (folder / "mine" / name).write_text(text)
    own = ["--config-dir", "mine", "data=mine"]
    given = [setting for setting in settings("max_steps=3", "output=run") if not setting.startswith("data.path")]
    installed.run("detectors", "train", *own, "+head@heads.genre=genre", *given)
    installed.run("detectors", "evaluate", *own, "model=run/export", "output=report", "attacks.rows=8")
    installed.run("detectors", "predict", "run/export", data / "test.jsonl", "--output", "scored.html")
    trained, evaluated = read_json(folder / "run/metrics.json"), read_json(folder / "report/metrics.json")
    assert evaluated["genre"]["accuracy"] == trained["genre"]["accuracy"]
    assert evaluated["verdict"] == pytest.approx(trained["verdict"], abs=1e-4)
    assert "<svg" in (folder / "report/report.html").read_text()
    assert (folder / "scored.html").read_text().count("<article>") == len(read_json(data / "test.jsonl"))


def test_the_commands_run_on_two_processes(installed, settings, corpus, read_json):
    folder, data = installed.folder, corpus / "classify"
    installed.launch("-m", "detectors", "train", *settings("max_steps=2", "output=two", task="classify"))
    quick = ["attacks.rows=0", "map.rows=0", "baselines.tfidf=false"]
    installed.launch("-m", "detectors", "evaluate", "model=two", f"data.path={data}", "output=two-report", *quick)
    said = installed.launch(installed.programs / "detectors", "predict", "two", data / "test.jsonl", "-o", "two.jsonl")
    assert facts(folder / "two")["world_size"] == 2
    assert "on 2 processes" in said
    expected = {row["id"]: row["score"] for row in read_json(folder / "two/predictions.jsonl")}
    for scored in ("two.jsonl", "two-report/predictions.jsonl"):
        assert {row["id"]: row["score"] for row in read_json(folder / scored)} == pytest.approx(expected, abs=1e-4)


def test_the_package_is_whole_and_its_advice_on_an_extra_works(installed):
    package = Path(installed.run("python", "-c", "import detectors; print(detectors.__path__[0])").strip())
    assert package.is_relative_to(installed.folder)
    for source, shipped in ((ROOT / "conf", package / "conf"), (ROOT / "src/detectors", package)):
        others = [path for path in source.rglob("*.*") if path.suffix not in (".py", ".pyc")]
        assert others and all((shipped / path.relative_to(source)).is_file() for path in others)
    assert list(package.parent.glob("ai_text_detectors-*/licenses/LICENSE"))

    advice = installed.run("detectors", "corpus", "build", "texts.csv", "--output", "corpus", status=2)
    installed.install("--dry-run", "--report", "plan.json", advice.split("'")[1])
    planned = {one["metadata"]["name"] for one in json.loads((installed.folder / "plan.json").read_text())["install"]}
    assert "openai" in planned and PROJECT["name"] not in planned
