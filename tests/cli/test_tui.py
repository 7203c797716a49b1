"""The app, driven by Textual's pilot with a real model."""

import asyncio
import contextlib
import os
import random
import re
from pathlib import Path

import pytest
from textual.events import Paste

from reflexi.agent.code.patch import FileChange
from reflexi.agent.events import Counts, Outcome
from reflexi.agent.models.local import Local
from reflexi.agent.project.settings import Settings
from reflexi.agent.project.store import Store
from reflexi.cli.tui.app import ReflexiApp
from reflexi.cli.tui.hunks import hunks, without
from reflexi.cli.tui.requests import mentions
from tests.samples import BUGGY, CALC, FIXED, TEST

pytestmark = pytest.mark.slow

SNAPSHOTS = Path(__file__).with_name("snapshots")
FILLER = "".join(f"\n\ndef note_{n}():\n    return {n}\n" for n in range(3))


class User:
    def __init__(self, app, pilot):
        self.app, self.pilot = app, pilot

    @property
    def screen(self):
        return "\n".join(strip.text.rstrip() for strip in self.app.screen._compositor.render_strips()) + "\n"

    async def until(self, ready):
        async with asyncio.timeout(60):
            while not ready():
                await asyncio.sleep(0.02)
        await self.pilot.pause()

    async def press(self, *keys):
        await self.pilot.press(*keys)
        await self.until(lambda: not self.app.jobs)

    async def type(self, text):
        self.app.prompt.focus().value = text
        await self.pilot.pause()
        await self.press("enter")


@pytest.fixture
def drive(repo, model):
    def run(script, model=model):
        async def main():
            app = ReflexiApp(repo.root, Settings(time_limit=60), model)
            async with app.run_test(size=(80, 24)) as pilot:
                user = User(app, pilot)
                await user.until(lambda: app.files.option_count and not app.jobs and "loading" not in user.screen)
                await script(user)

        asyncio.run(main())

    return run


def assert_snapshot(name, screen):
    """To accept a new look, run the tests with UPDATE_SNAPSHOTS=1."""
    if os.environ.get("UPDATE_SNAPSHOTS"):
        (SNAPSHOTS / f"{name}.txt").write_text(screen, encoding="utf-8")
    assert screen == (SNAPSHOTS / f"{name}.txt").read_text(encoding="utf-8")


def test_pick_a_failing_test_accept_and_undo(repo, drive):
    repo.commit(CALC)

    async def script(user):
        assert_snapshot("start", user.screen)
        user.app.failures.focus()
        await user.press("down", "enter")
        assert re.search(r"Fixed.*3 -     return a - b.*3 \+     return a \+ b", user.screen, re.S)
        assert repo.read("calc.py") == BUGGY.encode()
        await user.press("a")
        assert (repo.read("calc.py"), user.app.failures.option_count) == (FIXED.encode(), 0)
        await user.press("ctrl+z")
        assert (repo.read("calc.py"), user.app.failures.option_count) == (BUGGY.encode(), 1)
        assert [review.border_subtitle for review in user.app.query("Review")] == ["undone"]

    drive(script)


def test_another_model_keeps_the_critic(repo, drive, gguf):
    repo.commit(CALC)

    async def script(user):
        user.app.session.settings = Settings(critic=str(gguf))
        await user.type(f"/model {gguf}")
        assert user.app.model._critic.path == gguf

    drive(script, Local("first", gguf))


def test_a_rejected_patch_does_not_come_back(repo, drive):
    repo.commit(CALC)

    async def script(user):
        await user.type("/fix @calc.py")
        await user.press("r")
        await user.type("put b first")
        assert user.app.review.outcome.status == "fixed"
        assert user.app.review.patch["calc.py"].after != FIXED.encode()

    drive(script)


def test_a_pasted_traceback_arrives_whole_and_a_question_leaves_the_patch_waiting(repo, drive):
    repo.commit({"calc.py": FIXED, "test_calc.py": TEST, "user.py": "from calc import add\n"})
    repo.write({"calc.py": FIXED.replace("add", "plus")})

    async def script(user):
        user.app.post_message(Paste('Traceback:\r  File "/srv/gone.py", line 3, in f\r    g()\rKeyError: 7\r'))
        await user.until(lambda: user.app.prompt.value == "[paste 1: 4 lines]")
        await user.press("enter")
        assert "KeyError: 7 could not be reproduced" in user.screen
        await user.type("/fix")
        review = user.app.review
        await user.type("Why does this fail?")
        assert "renamed to `plus`" in user.app.query("Review").last().outcome.answer
        review.focus()
        await user.press("t")
        assert b"plus" in repo.read("user.py") and b"plus" in repo.read("test_calc.py")

    drive(script)


def save_two_hunks(repo):
    before, after = BUGGY + FILLER, FIXED + FILLER.replace("return 2", "return '[bold]\x1b[2J'")
    repo.commit({"calc.py": before, "test_calc.py": TEST})
    patch = {"calc.py": FileChange(before.encode(), after.encode())}
    Store(repo.root).save(Outcome("fixed", patch, "Two edits.", before=Counts(0, 1), after=Counts(1, 0)))


@pytest.mark.parametrize("theme", ["textual-dark", "textual-light", "no colour"])
def test_an_earlier_run_reads_the_same_in_any_theme_and_after_a_resize(repo, drive, monkeypatch, theme):
    save_two_hunks(repo)
    if theme == "no colour":
        monkeypatch.setenv("NO_COLOR", "1")

    async def script(user):
        user.app.theme = theme.replace("no colour", "textual-dark")
        await user.pilot.resize_terminal(60, 16)
        await user.type("/clear")
        await user.type("/runs")
        await user.press("enter")
        await user.pilot.resize_terminal(80, 24)
        await user.pilot.pause(0.1)
        assert_snapshot("review", user.screen)

    drive(script)


def test_some_hunks_are_tested_again_before_they_are_applied(repo, drive):
    save_two_hunks(repo)

    async def script(user):
        await user.type("/diff")
        await user.press("space", "a")
        assert (user.app.review.outcome.status, repo.git("diff")) == ("suggested", b"")
        await user.type("/runs")
        await user.press("down", "enter")
        await user.press("h", "space", "a")
        assert repo.read("calc.py").decode() == FIXED + FILLER

    drive(script)


def test_an_edited_patch_is_tested_and_a_follow_up_builds_on_it(repo, drive, monkeypatch):
    save_two_hunks(repo)
    monkeypatch.setenv("VISUAL", "sed -i.old 's/a + b/b + a/'")
    monkeypatch.setattr(ReflexiApp, "suspend", lambda app: contextlib.nullcontext())  # The pilot has no terminal.

    async def script(user):
        await user.type("/diff")
        await user.press("e")
        assert user.app.review.outcome.status == "fixed"
        await user.type("make note_0 return 7")
        after = user.app.review.patch["calc.py"].after
        assert (user.app.review.outcome.status, b"b + a" in after, b"return 0\n" in after) == ("suggested", True, False)

    drive(script)


def test_the_worker_stays_warm_until_a_file_changes_and_escape_cancels(repo, drive):
    repo.commit({"calc.py": BUGGY, "test_calc.py": TEST.replace("== 5", "is NotImplemented is None")})

    async def script(user):
        def imported():
            return user.app.session._runner._warm._collected

        first = imported()
        await user.type("/test")
        assert imported() is first
        repo.write({"calc.py": BUGGY + FILLER})
        await user.type("/test")
        assert imported() is not first
        user.app.action_command("fix")
        await user.until(lambda: "tokens/s" in user.screen)
        assert re.search("▶ +3 +return a - b", user.screen)
        await user.press("escape")
        assert "before the interrupt" in " ".join(re.findall(r"\w+", user.screen))

    drive(script)


def test_completion_history_and_errors(repo, drive):
    repo.commit({**CALC, "pkg/stats.py": "", "cut.gguf": "GGUF"})

    async def script(user):
        await user.press(*"/nope", "enter", *"see @st", "tab")
        assert user.app.prompt.value == "see @pkg/stats.py"
        await user.press("up")
        assert user.app.prompt.value == "/nope"
        await user.type("fix @missing.py")
        await user.type("/undo")
        await user.type("/fix")
        words = " ".join(re.findall(r"[\w/]+", user.screen))
        assert all(text in words for text in ["no /nope", "not exist", "nothing to undo", "usable GGUF"]), words

    drive(script, Local("cut", repo.root / "cut.gguf"))


def test_mentions():
    files = ["pkg/stats.py", "a b.py"]
    assert mentions("handle an empty list in @stats.py", files) == (("pkg/stats.py",), "handle an empty list")
    assert mentions("@a b.py use @property", files) == (("a b.py",), "use @property")


def test_any_choice_of_hunks_gives_the_matching_lines():
    rng = random.Random(0)
    for _ in range(100):
        end, tail = rng.choice(["\n", "\r\n"]), rng.choice(["", "\n"])
        old = [f"line\f{n}" for n in range(41)]
        new = {n: [f"new {n}"] * rng.randint(0, 2) for n in (0, 10, 20, 40)}
        dropped = set(rng.sample(range(4), rng.randint(0, 3)))

        def text(places, old=old, new=new, end=end, tail=tail):
            return (
                end.join(x for n, line in enumerate(old) for x in (new[n] if n in places else [line])) + tail
            ).encode()

        patch = {"f.txt": FileChange(text(()), text(new))}
        assert len(hunks(patch)) == 4
        assert without(patch, dropped)["f.txt"].after == text({n for i, n in enumerate(new) if i not in dropped})


def test_without_a_terminal_it_prints_help(reflexi):
    assert b"Usage: reflexi" in reflexi().stdout
