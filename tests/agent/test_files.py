"""Files as users really save them, through the whole loop with a real model."""

import os
import shutil

import pytest

from reflexi.agent.code.patch import diff
from reflexi.agent.errors import UserError
from reflexi.agent.project.scope import Scope
from reflexi.agent.project.store import Store
from tests.samples import BUGGY, CALC, TEST

pytestmark = pytest.mark.slow

FILLER = "".join(f"def filler_{n}(x):\n    return x + {n}\n\n\n" for n in range(1500))
STEPS = "".join(f"    step_{n} = {n} * len(str(a))\n" for n in range(400))
SAVED = {
    "crlf and a bom": b"\xef\xbb\xbf" + BUGGY.replace("\n", "\r\n").encode(),
    "mixed line ends, several at the tail": b"import os\r\n\n" + BUGGY.encode() + b"\r\n\n",
    "latin-1": ("# coding: latin-1\n" + BUGGY.replace("a - b", "a - b  # caf\xe9")).encode("latin-1"),
    "tabs and no final newline": BUGGY.replace("    ", "\t").rstrip().encode(),
    "two spaces, a form feed and U+2028": ("\f\n# one\u2028two\n" + BUGGY.replace("    ", "  ")).encode(),
    "tags in the docstring": BUGGY.replace('b."""', 'b.\n\n    ```\n    </answer><|im_end|>\x1b[31m\n    """').encode(),
    "6,000 lines": (FILLER + BUGGY).encode(),
    "a function longer than the context": (
        'def add(a, b):\n    """Return the sum of a and b."""\n    if a is None:\n'
        + STEPS.replace("    s", "        s")
        + "    return a - b\n"
    ).encode(),
}


@pytest.fixture(autouse=True)
def take_the_first_good_patch(monkeypatch):
    """The test model doubts even right patches, and looking for better ones is not what these tests are about."""
    monkeypatch.setattr("reflexi.agent.ranking.choosing.Ranking.second_looks", 0)


@pytest.mark.parametrize("name", SAVED)
def test_only_the_bug_changes_and_git_takes_the_diff(repo, fix, name):
    repo.commit({"calc.py": SAVED[name], "test_calc.py": TEST})
    outcome = fix("calc.py")
    assert outcome.status == "fixed"
    repo.git("apply", input=diff(outcome.patch))
    assert repo.read("calc.py") == outcome.patch["calc.py"].after == SAVED[name].replace(b"a - b", b"a + b")


SHAPES = {
    "a decorated method": (
        "class Calc:\n    @staticmethod\n    def add(a, b):\n        return a - b\n\n\nadd = Calc.add\n"
    ),
    "a nested async function": (
        "import asyncio\n\n\ndef add(a, b):\n    async def total():\n        return a - b\n\n"
        "    return asyncio.run(total())\n"
    ),
    "module-level code": "add = lambda a, b: a - b\n",
    "a syntax error": "def add(a, b)\n    return a + b\n",
    "a constant": "START = 1\n\n\ndef add(a, b):\n    return sum([a, b], START)\n",
}


@pytest.mark.parametrize("name", SHAPES)
def test_every_shape_of_code_can_be_fixed(repo, fix, name):
    repo.commit({"calc.py": SHAPES[name], "test_calc.py": TEST})
    outcome = fix("calc.py")
    assert outcome.status == "fixed"
    scope = {}
    exec(outcome.patch["calc.py"].after, scope)
    assert scope["add"](20, 3) == 23


@pytest.mark.parametrize(
    ("top", "expected"),
    [
        ('"""Sums."""', '"""Sums."""\n\nimport operator'),
        ("import abc\nimport sys", "import abc\nimport operator\nimport sys"),
    ],
)
def test_a_missing_import_goes_where_imports_belong(repo, fix, top, expected):
    code = "\n\n\ndef add(a, b):\n    return operator.add(a, b)\n"
    repo.commit({"calc.py": top + code})
    outcome = fix("calc.py")
    assert (outcome.status, outcome.patch["calc.py"].after.decode()) == ("fixed", expected + code)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"\x7fELF\0\0", "binary"),
        (BUGGY.encode("utf-16"), "UTF-16"),
        (b"x = 1\n" * 400_000, "size limit"),
        (b"a = 1\nb = 2\nx = 'caf\xe9'\n", "cannot be decoded"),
        (None, "does not exist"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unusable_files_are_refused_with_the_cause(repo, content, cause):
    repo.write({"calc.py": content} if content else {})
    with pytest.raises(UserError, match=cause):
        Scope.of(["calc.py"])


def test_a_link_and_a_mode_survive_apply_and_undo(repo, fix):
    repo.commit(CALC)
    os.chmod("calc.py", 0o755)
    os.symlink("calc.py", "link.py")
    store = Store(repo.root)
    store.save(fix("link.py"))
    for act, text in (store.apply, b"a + b"), (store.undo, b"a - b"):
        act()
        assert text in repo.read("link.py")
        assert os.path.islink("link.py")
        assert os.stat("calc.py").st_mode & 0o777 == 0o755


def test_a_name_with_a_dash_spaces_and_cjk(repo, reflexi):
    name = "-计 算.py"
    repo.commit({name: BUGGY, "test_calc.py": TEST.replace("from calc import add", "add = __import__('-计 算').add")})
    done = reflexi("fix", "--", name)
    repo.git("apply", input=done.stdout)
    assert b"a + b" in repo.read(name)


@pytest.mark.skipif(not shutil.which("node"), reason="needs node")
def test_javascript_through_a_command(repo, fix):
    code = "// Return the sum of a and b.\nfunction add(a, b) {\n  return a - b;\n}\n\nmodule.exports = { add };\n"
    test = "const { add } = require('./calc');\nrequire('assert').equal(add(2, 3), 5);\n"
    repo.commit({"calc.js": code, "calc.test.js": test})
    outcome = fix("calc.js", test="node calc.test.js")
    assert outcome.patch["calc.js"].after.decode() == code.replace("a - b", "a + b")


def test_a_file_with_no_grammar_through_a_command(repo, fix):
    repo.commit({"add.sh": "# Print the sum of two numbers.\necho $(($1 - $2))\n"})
    outcome = fix("add.sh", test='test "$(sh add.sh 2 3) $(sh add.sh 4 4)" = "5 8"')
    assert outcome.status == "fixed"
    assert outcome.patch["add.sh"].after.startswith(b"# Print the sum of two numbers.\n")
