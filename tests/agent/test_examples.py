"""Examples as people write them, and stubs."""

from random import Random

import pytest

from reflexi.agent.code import examples, functions
from reflexi.agent.code.examples import Case
from reflexi.agent.code.source import Source
from reflexi.agent.testing.cases import Answer, holds


@pytest.mark.parametrize(
    "text",
    [
        ">>> f([1, 2], 'a')\n(True, -1.5)",
        'Text.\n    >>> f([1,2], "a")\n    (True, -1.5)\n    More text.',
        ">>> f([1, 2], 'a') == (True, -1.5)",
        ">>> f([1, 2], 'a')  # (True, -1.5)",
        "assert f([1, 2], 'a') == (True, -1.5)",
        "- `f([1, 2], 'a')` returns `(True, -1.5)`.",
        "f([1, 2], 'a') ➞ (true, -1.5)  # because",
        "f([1, 2], 'a') # => (True, -1.5)",
        "f([1, 2], 'a') should return (True, -1.5), as above",
        "For xs = [1, 2] and s = 'a' the output should be (True, -1.5).",
        "Input: [1, 2], 'a'\nOutput: (True, -1.5)",
        "Input:\n  xs: [1,\n   2]\n  s: 'a'\nOutput:\n  (True, -1.5)",
    ],
)
def test_an_example_is_read_in_any_style(text):
    assert examples.find(text, "f", ["xs", "s"]) == [Case("f([1, 2], 'a')", "(True, -1.5)")]


@pytest.mark.parametrize(
    "text",
    [
        "f(2) = 1 + f(1)",
        "f(n) -> 2",
        "f(1) + f(2) == 3",
        "f(1) -> 2 if all goes well",
        "f(1) -> 2\nf(1) -> 3",
        "g(1) == 2",
        ">>> f(1)  # doctest: +SKIP\nnothing",
        ">>> f(1)\n[1, ..., 9]",
        ">>> f(1)\n<Thing 1>",
        ">>> print(f(1))\n2",
        ">>> f(1)\nTraceback (most recent call last):\nValueError",
    ],
)
def test_what_promises_no_plain_value_is_no_example(text):
    assert examples.find(text, "f", ["n"]) == []


def test_statements_before_a_doctest_are_its_set_up():
    text = ">>> s = Stack()\n>>> for n in 1, 2:\n...     s.push(n)\n>>> s.pop()\n2\n>>> s.pop()\n1"
    setup = "s = Stack()\nfor n in 1, 2:\n    s.push(n)\n"
    assert examples.find(text, "Stack.pop") == [Case("s.pop()", "2", setup), Case("s.pop()", "1", setup + "s.pop()\n")]


def test_any_text_gives_only_examples_that_compile():
    rng = Random(0)
    pieces = ["f(", ")", "[", "]", "1", "'a'", "'", ",", " ", "\n", ">>> ", "... ", "==", " -> ", "#", "Input: ", "-"]
    pieces += ["Output: ", "n = ", "{", "}", "\\", "\0", "é", "f(1)", " returns "]
    found = [case for _ in range(9000) for case in examples.find("".join(rng.choices(pieces, k=9)), "f", ["n"])]
    assert len(found) > 5
    for case in found:
        assert holds(case, Answer(case.expected))
        compile(case.code, "example", "eval")


def test_values_are_compared_as_a_reader_would():
    assert holds(Case(expected="[0.33, {1, 2}]"), Answer("(0.3333333, {2, 1})"))
    assert not holds(Case(expected="0.5"), Answer("0.54"))
    assert not holds(Case(expected="'1'"), Answer("1"))


@pytest.mark.parametrize(
    ("code", "stub"),
    [
        ('def f():\n    """Return one."""\n    pass', True),
        ('def f():\n    """Sends it."""\n    raise NotImplementedError', True),
        ("class C:\n    def f(self):\n        # TODO\n        pass", True),
        ('def f():\n    """Does nothing, on purpose."""', False),
        ('def f():\n    """Return one."""\n    raise NotImplementedError("not on Windows")', False),
        ('@overload\ndef f() -> int:\n    """Return one."""\n    ...', False),
        ('class C:\n    def f(self):\n        """Return one."""\n        raise NotImplementedError', False),
    ],
)
def test_an_empty_body_may_be_meant(code, stub):
    source = Source.decode("m.py", code.encode())
    assert functions.is_stub(source, source.units[-1]) is stub


def test_a_body_takes_the_files_indentation_and_line_ends():
    source = Source.decode("m.py", b'def f(x):\r\n\t"""Doc."""\r\n\t# Keep.\r\n\t# TODO\r\n\tpass\r\n')
    filled = source.edited(functions.filling(source, source.units[0], "\n    if x:\n        return 1\n"))
    assert filled.data == b'def f(x):\r\n\t"""Doc."""\r\n\t# Keep.\r\n\tif x:\r\n\t\treturn 1\r\n'


@pytest.mark.parametrize("rest", [">>> f(1)\n2", "Examples:\n1 gives 2", "For example:\n1", "f(1) == 2", "f(1) -> 2"])
def test_prose_ends_where_examples_begin(rest):
    text = "Double f(x).\nFor example, a tuple is refused."
    assert examples.prose(f"{text}\n\n  {rest}") == text
    assert examples.prose(rest) == rest
