"""reflexi beside aider, on the same GGUF and bugs: python benchmarks/beside_aider.py TASKS EVERY AIDER RESULTS.jsonl

AIDER is its command, from an environment of its own. This one needs `llama-cpp-python[server]`. Both agents are timed
as whole processes, except that aider's server is already running. The same command resumes.
"""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
from workbench import REFLEXI, correct, timed

from reflexi.agent.models.llama import cores
from reflexi.cli import catalog
from reflexi.train.data import datasets
from reflexi.train.data.tasks import Task, rows
from reflexi.train.data.workspace import workspace

LIMIT, CONTEXT = 60, 8192
TEST = f"timeout 5 {sys.executable} -m pytest -q --tb=short -p no:cacheprovider"
OFF = "check-update show-release-notes show-model-warnings detect-urls suggest-shell-commands auto-commits gitignore"


@contextmanager
def server(model: Path) -> Iterator[str]:
    """A new one for each bug, since one that is cut off would go on writing."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    options = {"model": model, "host": "127.0.0.1", "port": port, "n_ctx": CONTEXT, "flash_attn": True}
    options |= {"n_threads": cores(), "n_threads_batch": cores(), "logits_all": False}
    command = [sys.executable, "-m", "llama_cpp.server", *(f"--{key}={value}" for key, value in options.items())]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            while process.poll() is None:
                with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.1)
            else:
                sys.exit("The server did not start: pip install 'llama-cpp-python[server]'.")
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            process.kill()


def with_aider(command: str, task: Task, root: Path, model: Path) -> float:
    failing = timed(TEST.split(), root)[1].stdout or "The tests never finish."
    with server(model) as address, tempfile.TemporaryDirectory() as home:
        # With these facts at hand, it does not look for them on the network.
        facts = {"max_input_tokens": CONTEXT, "max_output_tokens": CONTEXT // 4, "litellm_provider": "openai"}
        Path(home, ".aider.model.metadata.json").write_text(json.dumps({"openai/local": facts | {"mode": "chat"}}))
        flags = ["--model=openai/local", f"--openai-api-base={address}", "--openai-api-key=none", "--map-tokens=0"]
        flags += ["--edit-format=whole", "--yes-always", "--auto-test", f"--test-cmd={TEST}", "--analytics-disable"]
        flags += [*(f"--no-{name}" for name in OFF.split()), "--no-pretty"]
        flags += [f"--read={name}" for name in task.files if name != task.path]
        message = f"Fix the bug in {task.path}, so that the tests pass. They print:\n\n{failing}"
        environment = os.environ | {"HOME": home, "LITELLM_LOCAL_MODEL_COST_MAP": "True"}
        start = time.perf_counter()
        process = psutil.Popen([command, *flags, "-m", message, task.path], cwd=root, env=environment, stdout=2)
        try:
            process.wait(LIMIT)
        except psutil.TimeoutExpired:
            for member in *process.children(recursive=True), process:
                member.kill()
        return time.perf_counter() - start


def with_reflexi(task: Task, root: Path, model: Path) -> float:
    return timed([*REFLEXI, "fix", task.path, "--apply", f"--time-limit={LIMIT}", f"--model={model}"], root)[0]


def main() -> None:
    source, every, aider, results = sys.argv[1:]
    model, output = catalog.find(os.environ.get("REFLEXI_MODEL") or catalog.DEFAULT).path, Path(results)
    output.touch()
    for task in datasets.load(source)[:: int(every)]:
        for agent in sorted({"reflexi", "aider"} - {row["agent"] for _, row in rows(output) if row["task"] == task.id}):
            with workspace(task) as root:
                seconds = with_aider(aider, task, root, model) if agent == "aider" else with_reflexi(task, root, model)
                code = (root / task.path).read_bytes()
            with output.open("a") as file:
                row = {"task": task.id, "agent": agent, "seconds": round(seconds, 1), "correct": correct(task, code)}
                print(json.dumps(row), file=file)
    for agent in "reflexi", "aider":
        own = [row for _, row in rows(output) if row["agent"] == agent]
        right, seconds = sum(row["correct"] for row in own), sum(row["seconds"] for row in own)
        print(
            f"{agent}: {right} of {len(own)} correct, in {seconds:.0f} s"
            + f", {seconds / (right or 1):.1f} s a fix" * bool(right)
        )


if __name__ == "__main__":
    main()
