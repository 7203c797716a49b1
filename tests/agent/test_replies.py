"""Edits as models really write them, and patches that compose."""

import inspect
import shlex
from random import Random
from textwrap import dedent, indent

import pytest

from reflexi.agent.code.patch import Patch, diff
from reflexi.agent.code.replies import Unusable, patch_from
from reflexi.agent.code.source import Edit, Source
from tests.server import block

CODE = '''\
import os


class Cart:
    @property
    def total(self):
        """In cents."""
        total = 0
        for item in self.items:  # Each once.
            total += item.price

        return total

    def empty(self):
        return total
'''
WANTED = CODE.replace(
    "            total += item.price", "            if item.count:\n                total += item.price"
)
FUNCTION = "def total(self):\n    total = 0\n    for item in self.items:\n        if item.count:\n            total += item.price\n    return total\n"
OLD, NEW = "            total += item.price", "            if item.count:\n                total += item.price"
REPLIES = {
    "exact": block("cart.py", OLD, NEW),
    "in a fence, after thinking": f"<think>\n{block('cart.py', 'total = 0', 'x')}</think>\nSo:\n```python\n{block('', OLD, NEW)}```",
    "a thought that the template opened": f"It is wrong.\n</think>\n{block('cart.py', OLD, NEW)}",
    "without indentation": block("cart.py", dedent(OLD), dedent(NEW)),
    "only the new lines without it": block("cart.py", OLD, dedent(NEW)),
    "in two spaces": block("cart.py", "total += item.price", "if item.count:\n  total += item.price"),
    "across a blank line": block("cart.py", f"{OLD}\n        return total", f"{NEW}\n\n        return total"),
    "under the wrong file": block("src/basket.py", OLD, NEW),
    "a diff with wrong numbers": f"```diff\n--- a/cart.py\n+++ b/cart.py\n@@ -3,1 +3,9 @@\n-{OLD}\n{indent(NEW, '+')}\n```",
    "a bare diff": f"```diff\n-{OLD}\n{indent(NEW, '+')}\n```",
    "a whole function": f"```python\n{FUNCTION}```",
    "in its class": f"```python\nclass Cart:\n    @property\n{indent(FUNCTION, '    ')}```",
    "before and after": f"Replace\n```python\n{dedent(OLD)}\n```\nwith\n```python\n{dedent(NEW)}\n```",
    "with carriage returns": block("cart.py", OLD, NEW).replace("\n", "\r\n"),
}


def edited(reply, text=CODE):
    source = Source.decode("cart.py", text.encode())
    return patch_from(reply, {source: range(len(source.lines))}).sources[0].text


@pytest.mark.parametrize("reply", REPLIES.values(), ids=REPLIES)
def test_every_way_of_writing_one_edit(reply):
    assert edited(reply) == WANTED


def test_the_files_own_tabs_and_line_ends_stay():
    saved = (text.replace("    ", "\t").replace("\n", "\r\n") for text in (CODE, WANTED))
    assert edited(REPLIES["without indentation"], next(saved)) == next(saved)


def test_a_function_brings_its_import_and_its_helper():
    reply = "```python\nimport math\n\ndef _none():\n    return math.nan\n\ndef empty(self):\n    return _none()\n```"
    text = edited(reply)
    assert text.startswith("import math\nimport os\n\n\ndef _none():\n    return math.nan\n\n\nclass Cart:")
    assert text.endswith("        return _none()\n")


@pytest.mark.parametrize(
    ("reply", "told"),
    [
        (block("cart.py", "total += item.cost", "pass"), "nearest real lines are in cart.py:\n            total"),
        (block("cart.py", OLD, OLD), "changes nothing"),
        (block("cart.py", "return total", "return 0"), "occur 2 times"),
        ("```python\ndef total(self):\n    total = 1\n    # ... the rest is unchanged\n```", "leaves code out"),
        ("The loop is wrong.", "holds no edit"),
    ],
    ids=["no match", "no change", "ambiguous", "elided", "prose"],
)
def test_an_edit_that_cannot_be_made_is_answered(reply, told):
    with pytest.raises(Unusable, match=told):
        edited(reply)


def some_edits(source, rng):
    rows = sorted(rng.sample(range(0, len(source.lines) - 2, 3), 4))
    return [Edit(row, row + rng.randint(1, 2), tuple(rng.choices(source.lines, k=rng.randint(0, 2)))) for row in rows]


@pytest.mark.parametrize("seed", range(20))
def test_any_diff_reads_back_and_patches_compose(seed):
    rng, source = Random(seed), Source.decode("shlex.py", inspect.getsource(shlex).encode())
    edits = some_edits(source, rng)
    patch = Patch.of(source, edits)
    assert edited(f"```diff\n{diff(patch.changes).decode()}```", source.text) == patch.sources[0].text
    assert Patch.of(source, edits[::2]) | Patch.of(source, edits[1::2]) == patch
    later = Patch.of(patch.sources[0], some_edits(patch.sources[0], rng))
    assert patch.then(later).changes == {"shlex.py": (source.data, later.sources[0].data)}


@pytest.mark.parametrize("seed", range(5))
def test_no_reply_raises_anything_else(seed):
    rng, lines = Random(seed), "\n".join(REPLIES.values()).split("\n")
    for _ in range(60):
        start = rng.randrange(len(lines))
        try:
            assert edited("\n".join(line for line in lines[start : start + 25] if rng.random() < 0.9)) != CODE
        except Unusable as problem:
            assert str(problem)
