"""Candidates made of the project's own code, present and past."""

import pytest

from reflexi.agent.code.focus import Focus
from reflexi.agent.code.source import Source
from reflexi.agent.proposers import borrowing

NEIGHBOURS = """
def clean(text):
    return text.strip()


def shout(word):
    stem = clean(word)
    if word in KEPT:
        return word
    log(stem, word)
    return stem.upper()
"""


def focus_on(text):
    source = Source.decode("m.py", text.encode())
    return Focus.around(source, source.units[0], 1, lambda text: 1)


def texts(guesses):
    return ["\n".join(lines[1:]) for _, lines in sorted(guesses)]


@pytest.mark.parametrize(
    ("slip", "meant"),
    [
        ("    return stem", "    stem = clean(word)\n    return stem"),
        ("    if not word:\n        return 0", "    if not word or word in KEPT:\n        return 0"),
        ("    return [word]", "    return [clean(word)]"),
    ],
    ids=["statement", "condition", "helper"],
)
def test_what_is_missing_is_taken_from_the_file(slip, meant):
    focus = focus_on(f"def whisper(word):\n{slip}\n{NEIGHBOURS}")
    assert meant in texts(borrowing.from_file(focus, lambda row: 1, ["stem"]))


def test_a_statement_needs_its_variables():
    focus = focus_on(f"def whisper(word):\n    return word\n{NEIGHBOURS}")
    assert not [text for text in texts(borrowing.from_file(focus, lambda row: 1, [])) if "stem" in text]


def test_a_lost_statement_comes_back_under_the_new_names():
    old = "def f(xs):\n    acc = []\n    for x in xs:\n        acc.append(x)\n    return acc\n"
    new = "def f(xs):\n    for item in xs:\n        found.append(item)\n    return found\n"
    guesses = borrowing.from_history(focus_on(new), Source.decode("m.py", old.encode()))
    assert texts(guesses) == ["    found = []\n    for item in xs:\n        found.append(item)\n    return found"]


def test_part_of_a_line_comes_back_and_the_rest_of_the_change_stays():
    old, new = (f"def f(a):\n    return g(a{call}, limit={limit})\n" for call, limit in [(".title()", 10), ("", 20)])
    guesses = borrowing.from_history(focus_on(new), Source.decode("m.py", old.encode()))
    assert "    return g(a.title(), limit=20)" in texts(guesses)


def test_the_loop_uses_the_last_commit(repo, fix):
    code = "def tag(name):\n    {0} = [name]\n{1}    return ''.join({0})\n"
    lost = "    {}.insert(0, 'q7#')\n"
    test = "from tags import tag\n\n\ndef test_tag():\n    assert hash(tag('a')) == hash(''.join('q 7 # a'.split()))\n"
    repo.commit({"tags.py": code.format("parts", lost.format("parts")), "test_tags.py": test})
    repo.write({"tags.py": code.format("pieces", "")})
    outcome = fix("tags.py", limit=8)
    assert (outcome.status, outcome.origin) == ("fixed", "history")
    assert outcome.patch["tags.py"].after.decode() == code.format("pieces", lost.format("pieces"))
