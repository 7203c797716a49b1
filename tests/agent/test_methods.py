"""The pool on a real model, and each paper's rules on a scripted one."""

import math
import sys
from contextlib import nullcontext
from random import Random

import pytest

from reflexi.agent.clock import Clock
from reflexi.agent.models import trajectory
from reflexi.agent.models.chat import Full
from reflexi.agent.models.pool import Pool
from reflexi.agent.proposers.papers.choice import steps
from reflexi.agent.proposers.papers.problem import Draft, Judged
from reflexi.agent.sandbox.exposure import Allowances
from reflexi.agent.testing.cases import scratch
from reflexi.agent.workflows.write import file_author
from tests.samples import CALC, FIXED

RIGHT, WRONG = "def add(a, b):\n    return a + b\n", "def add(a, b):\n    return a - b\n"


def test_a_pool_writes_what_each_row_would_alone_and_shares_the_work(engine):
    prompt, starts = engine.tokenize("Counting: "), ["one, two, three,", "a, b, c, d,", "one, two, three,"]

    def said(texts):
        pool, before = Pool(engine, prompt, len(texts), Random(0)), engine.usage.tokens
        pool.force(texts)
        return pool.say(4, [0] * len(texts)), engine.usage.tokens - before

    assert said(starts)[0] == [said([text])[0][0] for text in starts]
    assert said(starts[:1] * 8)[1] < 20
    with pytest.raises(Full):
        Pool(engine, prompt * 2000, 2, Random(0)).odds(" Yes", " No")


class Script:
    """A model, and its model, that replies a byte at a time with the next text listed for the cue that it sees."""

    forkable, cells = False, 10**5

    def __init__(self, **replies):
        self.lines, self.rest, self.seen = replies, b"", []
        self.cues = {
            "code": "```python\n",
            "status": "STATUS:",
            "verdict": "Verdict:",
            "mark": "No?",
            "test": "assert add(",
        }
        self.last = None

    def predict(self, tokens, last=1):
        if tokens != self.last:
            self.seen.append(text := bytes(tokens).decode())
            queue = next((self.lines[name] for name, cue in self.cues.items() if text.endswith(cue)), ["words\n\n"])
            self.rest = (queue.pop(0) if len(queue) > 1 else queue[0]).encode()
        token, self.rest = [*self.rest, 0][0], self.rest[1:]
        self.last = [*tokens, token]
        return [[(token, 0.0), (1, -50.0)]]

    def tokenize(self, text):
        """The words that a choice is read from start with different tokens."""
        return list(
            (text.lstrip(" ") if text.strip() in ("Yes", "No", "Correct", "Incorrect", *STATUSES) else text).encode()
        )

    def chat(self, system, user):
        return list(f"{user}\n".encode())

    def replies(self, prompt, rows, rng, clock):
        return Pool(self, prompt.tokens(self), rows, rng)

    def critic(self, clock):
        return nullcontext(self)

    def ends(self, token):
        return token == 0

    def piece(self, token):
        return bytes([token])

    spell = bytes


STATUSES = trajectory.BUG, trajectory.NO_BUG


def run(method, script, task="Add."):
    script.lines["code"] = [code + "```" for code in script.lines["code"]]
    with scratch(sys.executable, Allowances(), Clock(math.inf)) as sandbox:
        found = list(steps(method, file_author(sandbox, script, "solution.py", task, Random(0))))
    return [s.code for s in found if isinstance(s, Draft)], [s.correct for s in found if isinstance(s, Judged)]


def test_reflexicoder_stops_after_one_rewrite_of_approved_code():
    script = Script(code=[WRONG, RIGHT], status=["B", "O"])
    assert run("reflexicoder", script) == ([WRONG, RIGHT, RIGHT], [False, True])
    whole = script.seen[-1].partition("Add.\n")[2].replace("STATUS:", "STATUS: ").replace(":  ", ": ")
    assert trajectory.parse(f"{whole}{RIGHT}```\n</answer>") == ([WRONG, RIGHT, RIGHT], list(STATUSES))


def test_reflexicoder_gives_at_most_five_answers():
    drafts, _ = run("reflexicoder", Script(code=[WRONG.replace("b\n", f"{n}\n") for n in range(9)], status=["B"]))
    assert len(drafts) == 5


def test_ctrl_needs_a_majority_and_keeps_test_results_from_its_critic():
    script = Script(code=[WRONG, RIGHT], verdict=["C", "I", "I", "C", "I", "C"])
    assert run("ctrl", script, "add(1, 2) == 3") == ([WRONG, RIGHT], [False, True])
    assert not any("returns" in text for text in script.seen)
    assert len(run("ctrl", Script(code=[WRONG], verdict=["I"]))[1]) == 5


def test_codecor_repairs_by_examples_but_not_by_a_test_that_no_candidate_agrees_with():
    script = Script(code=[WRONG] * 3 + [RIGHT], mark=["Y"], test=["1, 1) == 7\n", "unfinished"])
    assert run("codecor", script, "add(1, 2) == 3")[0] == [WRONG, RIGHT]
    assert any("`add(1, 2)` returns -1, but should return 3" in text for text in script.seen)
    assert not any("should return 7" in text for text in script.seen)


def test_only_whole_trajectories_parse():
    answer, rng = f"<answer>\n```python\n{RIGHT}```\n</answer>", Random(0)
    bug, fine = (f"<reflection>\nSTATUS: {status}\nWhy.\n</reflection>" for status in STATUSES)
    letters = {"t": "<think>Plan.</think>", "a": answer, "b": bug, "f": fine, "x": "stray"}
    whole = {"t" + "ab" * bugs + "af" * last + "a" for bugs in range(4) for last in (0, 1)} - {"ta"}
    for word in whole | {
        "t" * rng.randint(0, 1) + "".join(rng.choices("aaabfx", k=rng.randint(0, 5))) for _ in range(999)
    }:
        assert bool(trajectory.parse("\n".join(letters[letter] for letter in word))) == (word in whole), word


def test_a_method_can_stand_in_for_the_search(repo, fix):
    repo.commit(CALC)
    outcome = fix("calc.py", strategy="single", wish="Write def add(a, b).")
    assert (outcome.status, outcome.origin, outcome.patch["calc.py"].after) == ("fixed", "rewrite", FIXED.encode())
