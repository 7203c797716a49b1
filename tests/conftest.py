"""Real repositories, real subprocesses, and a real small model, which is built once and cached."""

import os
import subprocess
import sys
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

import platformdirs
import pytest
from filelock import FileLock

from reflexi import __version__
from reflexi.agent.clock import Clock
from reflexi.agent.errors import UserError
from reflexi.agent.models.local import Local
from reflexi.agent.project.scope import Scope
from reflexi.agent.proposers.strategies import strategy_named
from reflexi.agent.sandbox.exposure import Allowances
from reflexi.agent.testing.runner import TestRunner
from reflexi.agent.workflows.fix import Repair
from reflexi.agent.workflows.review.inspection import reviewed
from reflexi.quantize import hub, pipeline
from tests.samples import Repo
from tests.server import ChatServer

CACHE = platformdirs.user_cache_path("reflexi-tests")


def pytest_configure(config):
    """Each worker keeps to its own cores, since two models' threads would spin against each other."""
    cores = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_setaffinity") else []
    if cores and (worker := getattr(config, "workerinput", None)):
        os.sched_setaffinity(0, cores[int(worker["workerid"][2:]) % len(cores) :: worker["workercount"]])
    elif cores and (workers := len(config.option.tx)):  # OpenMP reads this as it loads, before a worker gets here.
        os.environ["OMP_NUM_THREADS"] = str(max(1, len(cores) // workers))


@pytest.fixture(scope="session")
def checkpoint():
    folder = CACHE / "downloads" / "HuggingFaceTB--SmolLM2-135M-Instruct"
    with FileLock(CACHE / "lock"), pytest.MonkeyPatch.context() as patch:
        if not (folder / "ready").exists():
            patch.setenv("REFLEXI_HOME", str(CACHE))
            assert hub.checkpoint("HuggingFaceTB/SmolLM2-135M-Instruct") == folder
            (folder / "ready").touch()
    return folder


@pytest.fixture(scope="session")
def gguf(checkpoint):
    path = CACHE / f"smollm2-135m-{__version__}.gguf"
    with FileLock(CACHE / "lock"):
        if not path.exists():
            pipeline.build(str(checkpoint), path, "Q8_0", lambda _: None, check=False)
    return path


@pytest.fixture(scope="session")
def model(gguf):
    return Local("smollm2-135m", gguf)


@pytest.fixture
def engine(model):
    return model.engine(Clock(600))


@pytest.fixture(autouse=True)
def isolated(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("REFLEXI_HOME", str(tmp_path_factory.mktemp("home")))
    monkeypatch.setenv("VIRTUAL_ENV", sys.prefix)
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    # Other projects' plugins in this environment would only slow each start.
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    for name in (
        "REFLEXI_MODEL",
        "REFLEXI_SERVER",
        "REFLEXI_API_KEY",
        "NO_COLOR",
        "FORCE_COLOR",
        "GIT_DIR",
        "GIT_INDEX_FILE",
    ):
        monkeypatch.delenv(name, raising=False)
    for role in "AUTHOR", "COMMITTER":
        monkeypatch.setenv(f"GIT_{role}_NAME", "tests")
        monkeypatch.setenv(f"GIT_{role}_EMAIL", "tests@example.invalid")


@pytest.fixture
def repo(tmp_path, monkeypatch):
    root = tmp_path.resolve() / "project"
    root.mkdir()
    monkeypatch.chdir(root)
    repo = Repo(root)
    repo.git("init", "-q", "-b", "main")
    return repo


@pytest.fixture
def runner_for():
    with ExitStack() as stack:

        def make(*paths, test=None, limit=30, allow=(), sandbox=True):
            allowances = Allowances.parse(list(allow), sandbox=sandbox)
            return stack.enter_context(closing(TestRunner(Scope.of(paths), test, allowances, Clock(limit))))

        yield make


@pytest.fixture
def fix(runner_for, model):
    """The whole loop, in this process."""

    def run(*paths, strategy="auto", wish=None, limit=60, policy=None, chat=model, **options):
        chosen = strategy_named(strategy)
        chosen = chosen._replace(policy=replace(chosen.policy, **policy or {}))
        with closing(runner_for(*paths, limit=limit, **options)) as runner:
            *_, outcome = reviewed(Repair(runner, chat, chosen, wish=wish))
        return outcome

    return run


@pytest.fixture
def refusal(runner_for):
    """The error with which the first test run ends."""

    def run(*paths, **options):
        with pytest.raises(UserError) as caught:
            runner_for(*paths, **options).report({})
        return str(caught.value)

    return run


@pytest.fixture
def reflexi(gguf, monkeypatch):
    """The installed command."""
    monkeypatch.setenv("REFLEXI_MODEL", str(gguf))
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")

    def run(*args, **options):
        return subprocess.run(["reflexi", *map(str, args)], capture_output=True, stdin=subprocess.DEVNULL, **options)

    return run


@pytest.fixture
def server():
    with ChatServer() as running:
        yield running
        running.shutdown()
