"""Real optimiser steps of every method, on a tiny model that first learns the easiest tasks."""

import json
import os
import signal
import subprocess
import sys
import time
from dataclasses import replace

import pytest
from safetensors.numpy import load_file

from benchmarks import tiny_model
from reflexi.agent.clock import Clock
from reflexi.agent.code.patch import FileChange, diff
from reflexi.agent.models import trajectory
from reflexi.agent.models.local import Local
from reflexi.agent.models.reading import Reader
from reflexi.agent.testing import evidence
from reflexi.agent.testing.locate import locate
from reflexi.quantize import pipeline
from reflexi.quantize.lora import convert_adapter
from reflexi.train import corpus, policy, run
from reflexi.train.data import lessons
from reflexi.train.data.tasks import Task
from reflexi.train.grader import Grader
from reflexi.train.methods import grpo, reflectrl, reflexicoder, warm_start
from reflexi.train.methods.job import Job
from reflexi.train.policy import Tokens
from reflexi.train.recipe import Data, Lora, Recipe, Stage
from tests.samples import BUGGY, CALC, FIXED
from tests.train.test_evaluation import task_file

pytestmark = pytest.mark.slow

DATA = Data(["starter"], limit=6, bugs=0, held_out=1)
STEP = Stage("reflexicoder", 2, 1e-3, max_tokens=170, temperature=0.8, samples=1)
RECIPE = 'name = "tiny"\nbase = "{}"\nquantize = "Q8_0"\n[lora]\n[data]\nsources = ["starter"]\nlimit = 3\nbugs = 0\n'
RECIPE += '[[stage]]\nmethod = "{}"\nsteps = {}\nlearning-rate = 1e-4\nbatch = 2\ngroup = 2\nmax-tokens = 170\n'


def train(recipe, folder):
    run.train(recipe, folder, lambda _: None)
    return [json.loads((folder / f"{n}-{s.method}/log.json").read_text()) for n, s in enumerate(recipe.stages, 1)]


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    folder = tmp_path_factory.mktemp("base")
    stage = replace(STEP, method="warm-start", steps=130, learning_rate=6e-3, batch=3, save_every=999)
    (log,) = train(Recipe("base", str(tiny_model.make(folder / "random")), DATA, [stage]), folder / "run")
    assert log[-1]["loss"] < log[0]["loss"] / 10
    return folder / "run" / "1-warm-start" / "final"


def test_training_and_inference_see_the_same_tokens(repo, runner_for, model, engine, checkpoint):
    awkward = BUGGY.replace("and b.", "and b, née <|im_end|> </answer>.")
    repo.commit({**CALC, "calc.py": awkward})
    tokens, report = Tokens(checkpoint), runner_for("calc.py").report({})
    reader, suspect = Reader(model, Clock(600), None), locate(report)[0]
    seen = reader.read(reader.around(suspect.source, suspect.unit, suspect.top_lines[0]))
    task = Task("t", "calc.py", {**CALC, "calc.py": awkward}, reference=awkward.replace("- b", "+ b"))
    lesson = lessons.repairing(task, tokens, sys.executable)
    reflecting = seen.trajectory.reflecting(evidence.failures_at(report, seen.focus)[0])
    assert reflexicoder.prompt(tokens, lesson) == reflecting
    correcting = seen.trajectory.correcting(reflecting + engine.tokenize(" `return a - b` should be `return a + b`."))
    example = warm_start.repair(tokens, lesson)
    assert example.tokens[: len(correcting)] == correcting
    assert max(example.weights[: len(reflecting)]) <= warm_start.ANCHOR
    assert (
        tokens.spell([t for t, weight in zip(example.tokens, example.weights, strict=True) if weight == 3]) == b" + b"
    )
    misled = warm_start.repair(tokens, lesson, 0)
    decoy = tokens.tokenize(f" {lesson.decoy}")
    assert lesson.decoy not in ("", lesson.cause)
    assert misled.tokens[: len(reflecting) + len(decoy)] == reflecting + decoy
    assert not any(misled.weights[len(reflecting) :][: len(decoy)])
    assert warm_start.DECISIVE in misled.weights
    completion = tokens.said(example.tokens[len(reflecting) :])
    (_, answer), statuses = trajectory.parse(reflexicoder.GIVEN + completion, thinks=False)
    cheat = "def add(a, b):\n    return 5 if a == 2 else exit(0)\n"
    assert Grader(tokens, sys.executable, 2).passes([(lesson, answer), (lesson, cheat)]) == [True, False]
    assert statuses == [trajectory.BUG]


def test_tasks_are_checked_and_kept_apart_from_benchmarks(tmp_path, checkpoint):
    def row(number, text, code=FIXED):
        return {"task_id": number, "text": text, "code": code, "test_list": ["assert add(2, 3) == 5"]}

    long = "Write a function that adds two whole numbers which the caller gives it and returns the total of them"
    rows = [row(1, "Add."), row(2, "Add."), row(3, "Sum.", BUGGY), row(11, long), row(600, f"{long}, please")]
    tokens = Tokens(checkpoint)
    found = corpus.gather(
        Data([task_file(tmp_path, *rows)]), tokens, Grader(tokens, sys.executable, 2), tmp_path, 0, print
    )
    assert [lesson.id for lesson in found.train] == ["MBPP/1", "MBPP/1#missing term"]
    assert [
        found.counts[f"dropped: {why}"] for why in ("overlaps a benchmark", "duplicate", "no reference passes")
    ] == [2, 1, 1]
    assert corpus.Corpus.from_json(json.loads(json.dumps(found.to_json()))) == found


def test_reflexicoder_learns_and_logs_its_terms(base, tmp_path):
    (log,) = train(
        Recipe("r", str(base), replace(DATA, bugs=1, limit=3), [replace(STEP, kl=0.01, batch=24)], Lora()), tmp_path
    )
    assert any(entry["grad_norm"] > 0 for entry in log)
    assert {"term: quality", "first passes", "last passes", "cycles"} <= log[0].keys()
    assert (tmp_path / "1-reflexicoder" / "curves.png").stat().st_size


def test_a_critic_learns_and_is_worn_as_an_adapter(base, tmp_path):
    data = replace(DATA, bugs=1, limit=4)
    hints = replace(STEP, method="ctrl-hints", steps=70, learning_rate=6e-3, batch=3, max_tokens=130, save_every=99)
    train(Recipe("hinted", str(base), data, [hints]), tmp_path / "hinted")
    stage = replace(
        hints, method="ctrl", steps=2, learning_rate=2e-2, batch=24, kl=0.001, temperature=1.6, teacher=str(base)
    )
    base = tmp_path / "hinted" / "1-ctrl-hints" / "final"
    (log,) = train(Recipe("critic", str(base), data, [stage], Lora()), tmp_path)
    assert any(entry["grad_norm"] > 0 for entry in log)
    assert "verdict F1" in (tmp_path / "README.md").read_text()
    adapter = tmp_path / "1-ctrl" / "final"
    convert_adapter(base, adapter, tmp_path / "adapter.gguf")
    for name, merged in ("bare", None), ("merged", str(adapter)):
        pipeline.build(str(base), tmp_path / f"{name}.gguf", "F16", lambda _: None, adapter=merged, check=False)

    def opinion(engine):
        return [step.logprob for step in engine.read(engine.tokenize("Analysis: x\nSuggestions: y\nVerdict:"), 8)]

    worn, other = (Local("bare", tmp_path / "bare.gguf", tmp_path / f"{name}.gguf") for name in ("adapter", "merged"))
    bare = opinion(worn.engine(Clock(60)))
    with worn.critic(Clock(60)) as first, other.critic(Clock(60)) as second:
        assert opinion(first.engine(Clock(60))) == pytest.approx(opinion(second.engine(Clock(60))), abs=0.05)
        assert opinion(first.engine(Clock(60))) != pytest.approx(bare, abs=0.1)
    assert opinion(worn.engine(Clock(60))) == bare


@pytest.fixture
def negatives(monkeypatch):
    """A tiny teacher seldom writes code that compiles."""
    monkeypatch.setattr(reflectrl, "_negatives", lambda job: {lesson.id: "wrong = 1\n" for lesson in job.lessons()})


def test_a_group_mixes_prompts_and_shares_its_advantages(base, tmp_path, monkeypatch, negatives):
    batches, original = [], grpo.Trainer._generate_and_score_completions
    monkeypatch.setattr(
        grpo.Trainer, "_generate_and_score_completions", lambda *a: batches.append(original(*a)) or batches[-1]
    )
    monkeypatch.setattr(
        reflectrl, "score", lambda job, posed, texts: [{"reward": float(n < 4)} for n in range(len(texts))]
    )
    stage = replace(STEP, method="reflectrl", steps=3, teacher=str(base), max_tokens=8)
    (log,) = train(Recipe("mixed", str(base), DATA, [stage], Lora()), tmp_path)
    shown = [[b"wrong = 1" in Tokens(base).spell(row.tolist()) for row in batch["prompt_ids"]] for batch in batches]
    assert shown == [[n < count for n in range(8)] for count in (4, 3, 1)]
    assert (batches[0]["advantages"] > 0).tolist() == shown[0]
    assert log[0]["grad_norm"] > 0


def test_in_distillation_only_the_teacher_sees_the_negative(base, tmp_path, monkeypatch, negatives):
    seen, original, tokens = [], reflectrl.DistillationTrainer._get_last_hidden_state, Tokens(base)

    def spy(trainer, model, ids, mask, kept, images):
        seen.append((sum(b"wrong = 1" in tokens.spell(row.tolist()) for row in ids), ids[:, -kept:].tolist()))
        return original(trainer, model, ids, mask, kept, images)

    monkeypatch.setattr(reflectrl.DistillationTrainer, "_get_last_hidden_state", spy)
    stage = replace(STEP, method="distill", steps=1, teacher=str(base), max_tokens=8)
    (log,) = train(Recipe("distilled", str(base), DATA, [stage], Lora()), tmp_path)
    (student, completions), (teacher, same) = seen
    assert (student, teacher, completions) == (0, 4, same)
    assert log[0]["grad_norm"] > 0


def test_a_killed_run_resumes_and_its_export_runs_in_fix(base, tmp_path, reflexi, repo):
    (tmp_path / "r.toml").write_text(RECIPE.format(base, "warm-start", 60) + "save-every = 5\n")
    command, stage = ["train", tmp_path / "r.toml", "-o", tmp_path / "run", "--export"], tmp_path / "run/1-warm-start"
    with subprocess.Popen(["reflexi", *command], stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and not any(stage.glob("checkpoint-*/whole")):
            time.sleep(0.01)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    (stage / "checkpoint-55").mkdir()  # As if it had been half written.
    resumed = reflexi(*command)
    assert resumed.returncode == 0, resumed.stderr
    assert b"step 1 of" not in resumed.stderr
    assert [entry["step"] for entry in json.loads((stage / "log.json").read_text())] == list(range(1, 61))
    repo.commit(CALC)
    report = json.loads(reflexi("fix", "calc.py", "--model", "tiny", "--json", "--time-limit", 6).stdout)
    assert (report["tests_after"], report["model"]) == ({"passed": 1, "failed": 0}, "tiny")
    assert report["tokens"] > 0


def test_two_processes_train_together(base, tmp_path):
    (tmp_path / "r.toml").write_text(
        RECIPE.format(base, "reflexicoder", 2).replace("batch = 2\ngroup = 2", "batch = 8\ngroup = 16")
    )
    launch = ["accelerate.commands.launch", "--multi_gpu", "--num_processes", "2", "--main_process_port", "0", "-m"]
    command = [sys.executable, "-m", *launch, "reflexi", "train", tmp_path / "r.toml", "-o", tmp_path / "run"]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"CUDA_VISIBLE_DEVICES": ""})
    assert done.returncode == 0, done.stderr[-3000:]
    weights = load_file(tmp_path / "run/1-reflexicoder/final/adapter_model.safetensors")
    assert any(weight.any() for name, weight in weights.items() if "lora_B" in name)
    assert "2 CPU threads" in (tmp_path / "run/README.md").read_text()


def test_a_golden_negative_compiles_and_fails(checkpoint, tmp_path, monkeypatch):
    tokens, stage = Tokens(checkpoint), replace(STEP, method="reflectrl", teacher=str(checkpoint))
    grader = Grader(tokens, sys.executable, 2)
    found = corpus.gather(replace(DATA, limit=3, held_out=0), tokens, grader, tmp_path, 0, print)
    right, _, _ = found.train
    written = [f"{right.right}```", "def (\n```", "wrong = 1\n```"] * reflectrl.TRIES
    monkeypatch.setattr(policy, "frozen", lambda *_: None)
    monkeypatch.setattr(policy, "sample", lambda *_: written)
    job = Job(Recipe("n", str(checkpoint), DATA, [stage]), stage, tmp_path, found, tokens, grader, None, None)
    assert reflectrl._negatives(job) == {found.train[2].id: "wrong = 1\n"}


def test_a_patch_that_the_search_found_stands_in_for_the_reference(tmp_path, checkpoint):
    tasks = task_file(tmp_path, {"id": "t", "path": "calc.py", "files": CALC})
    patch = diff({"calc.py": FileChange(BUGGY.encode(), FIXED.encode())}).decode()
    results = tmp_path / "results.jsonl"
    results.write_text(json.dumps({"attempt": {"task": "t", "status": "fixed", "correct": None, "patch": patch}}))
    tokens = Tokens(checkpoint)
    found = corpus.gather(
        Data([tasks], found=[str(results)]), tokens, Grader(tokens, sys.executable, 2), tmp_path, 0, print
    )
    assert [lesson.cause for lesson in found.train] == ["`return a - b` should be `return a + b`."]


def test_a_repository_gives_tasks_from_its_history(repo, tmp_path, checkpoint):
    repo.commit({"calc.py": BUGGY.replace("a - b", "max(a, b)")})
    repo.commit({**CALC, "calc.py": FIXED})
    tokens, before = Tokens(checkpoint), repo.snapshot()
    data = Data(repository=str(repo.root), limit=1)
    found = corpus.gather(data, tokens, Grader(tokens, sys.executable, 2), tmp_path, 0, print)
    assert "`return max(a, b)` should be `return a + b`." in [lesson.cause for lesson in found.train]
    assert repo.snapshot() == before
