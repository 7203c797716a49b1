"""Sources, units, edits and diffs, with seeded property tests."""

import random

import pytest

from reflexi.agent.code.dead_code import dead_code
from reflexi.agent.code.focus import Focus
from reflexi.agent.code.patch import FileChange, diff, edits_between
from reflexi.agent.code.source import Edit, Source
from reflexi.agent.code.spacing import respace
from reflexi.agent.code.syntax import PYTHON, parse

FUNCTION = '''\
class Stack:
    def total(self, items):
        """Add them up."""
        # Start from nothing.
        result = 0   # the sum

        for item in items:
            result -= item  # each one
        return result
'''


def source_of(text, path="m.py"):
    return Source.decode(path, text.encode())


def focus_on(text, line=1, count=lambda line: 1):
    source = source_of(text)
    return Focus.around(source, source.unit_at(line), line, count)


def random_text(rng):
    pieces = ["a", " ", "\t", "é", "\f", "\u2028", "\n", "\r\n", "\n", "#", "'", "-- ", "++ "]
    return "".join(rng.choices(pieces, k=rng.randint(1, 40)))


def test_any_text_comes_back_as_the_same_bytes():
    rng = random.Random(0)
    for _ in range(500):
        source = source_of(text := random_text(rng) + rng.choice(["", "\r", "\rx"]))
        assert source.data == source.edited().data == text.encode()
        assert [row for unit in source.units for row in range(unit.start, unit.stop)] == list(range(len(source.lines)))


def test_git_applies_the_diff_of_any_edit(repo):
    rng, patch = random.Random(1), {}
    for index in range(150):
        source = source_of(random_text(rng))
        start = rng.randrange(len(source.lines))
        edited = source.edited(Edit(start, rng.randint(start, len(source.lines)), ("new",) * rng.randint(1, 2)))
        assert edited.ends[:start] == source.ends[:start]
        assert bool(edited.ends[-1]) == bool(source.ends[-1])
        assert source.edited(*edits_between(source, edited)).lines == edited.lines
        patch[rng.choice(["f{}", "a b{}", 'q"{}', "tab\t{}", "é{}"]).format(index)] = FileChange(
            source.data, edited.data
        )
    repo.write({name: change.before for name, change in patch.items()})
    repo.git("apply", input=diff(patch))
    assert {name: repo.read(name) for name in patch} == {name: change.after for name, change in patch.items()}


def test_no_reply_can_drop_a_comment_or_the_docstring():
    rng, focus = random.Random(2), focus_on(FUNCTION)
    for _ in range(1000):
        lines = list(focus.lines)
        for _ in range(rng.randint(1, 3)):
            at = rng.randint(2, len(lines))
            lines[at : at + rng.randint(0, 2)] = rng.choices(
                ["        x = 1", "", "  # new", *focus.lines[3:]], k=rng.randint(0, 2)
            )
        text = focus.source.edited(*focus.edits(lines)).data.decode()
        assert all(text.count(kept) == 1 for kept in ["Add them up", "# Start from", "# the sum", "# each one"])
        assert "# new" not in text


def test_a_reply_changes_only_the_code_that_it_changed():
    focus = focus_on(FUNCTION)
    reply = focus.text.replace("result = 0   # the sum", "result=0").replace(
        "result -= item  # each one", "result+=item"
    )
    assert focus.source.edited(*focus.edits(reply.split("\n"))).data.decode() == FUNCTION.replace("-= item", "+= item")


def test_a_first_statement_goes_below_the_docstring_and_above_the_comment():
    focus = focus_on(FUNCTION)
    assert focus.edits([*focus.lines[:2], "        x = 1", *focus.lines[2:]]) == (Edit(3, 3, ("        x = 1",)),)


def test_a_long_function_gets_a_window_with_its_openers():
    text = "def f(x):\n    if x:\n" + "".join(f"        x += {n}\n" for n in range(500))
    focus = focus_on(text, 300, lambda line: 9)
    assert 300 in focus.window
    assert len(focus.rows) < 50
    assert focus.lines[:2] == ["def f(x):", "    if x:"]
    assert not focus.edits(["def g(x):", *focus.lines[1:]])


@pytest.mark.parametrize(
    ("path", "text", "names", "doc"),
    [
        ("m.py", FUNCTION, ("Stack", "total"), "Add them up."),
        ("m.py", "def f[T](x: T):\n    return x\n", ("f",), ""),
        ("m.js", "/* Twice. */\nconst f = (x) => {\n  return 2 * x\n}\n", ("f",), "Twice."),
        ("m.ts", "class A {\n  // Get.\n  f(x: number): number {\n    return x\n  }\n}\n", ("A", "f"), "Get."),
        ("m.rs", "impl A {\n    /// Get.\n    #[inline]\n    fn f(&self) {\n    }\n}\n", ("f",), "Get."),
        ("m.go", "package m\n\n// F gets.\nfunc (a A) F() int {\n\treturn 1\n}\n", ("F",), "F gets."),
    ],
)
def test_functions_are_found_in_each_language(path, text, names, doc):
    assert [(unit.names, unit.doc) for unit in source_of(text, path).units if unit.names] == [(names, doc)]


@pytest.mark.parametrize(
    ("body", "dead"),
    [
        ("return 1\nx = 2", True),
        ("if x:\n return 1\nelse:\n raise E\nx = 2", True),
        ("if x or True:\n y()", True),
        ("if x:\n y()\nelif x:\n z()", True),
        ("while True:\n y()\nreturn 1", True),
        ("x == 1", True),
        ("if x:\n return 1\nelif y:\n return 2\nreturn 3", False),
        ("while True:\n if x:\n  break\nreturn 1", False),
        ("return 1\n# a comment", False),
        ("'A docstring.'\nreturn 1", False),
    ],
)
def test_dead_code_is_recognised(body, dead):
    assert bool(dead_code(parse(PYTHON, ["def f():", *("  " + line for line in body.split("\n"))]))) == dead


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("x = 2*i + i", "x = 2* i", "x = 2*i"),
        ("if a < b:", "if a <=b:", "if a <= b:"),
        ("a+=a + b", "a =a + b", "a=a + b"),
        ("return a", "return -a", "return -a"),
        ("f(a,  b)", "f(a, b, key=c)", "f(a,  b, key=c)"),
        ("s = 'a  b'", "s = 'a   b'", "s = 'a   b'"),
    ],
)
def test_a_changed_line_keeps_its_spacing(old, new, expected):
    assert respace(old, new) == expected
