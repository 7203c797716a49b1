"""Results at their lines, in which a project's text stays text."""

import json

import pytest

from reflexi.agent.code.patch import FileChange
from reflexi.agent.events import Outcome
from reflexi.cli import annotations
from tests.samples import CALC, TEST

BEFORE, AFTER = (
    b"rate = 5\r\nlabel = '5%'\r\nend = 1\r\n",
    b"import math\r\nrate = 5\r\nlabel = '::error::6%'\r\nend = 1\r\n",
)
FIXED = Outcome("fixed", {"a,b: c.py": FileChange(BEFORE, AFTER)}, "One\ntwo")


def test_github_gets_one_line_for_each_edit(capsys):
    annotations.print_github(FIXED)
    start = "::error file=a%2Cb%3A c.py,line={0},endLine={0},title=reflexi%3A Fixed::"
    assert capsys.readouterr().out.splitlines() == [
        start.format(1) + "+import math%0A%0AOne%0Atwo",
        start.format(2) + "-label = '5%25'%0A+label = '::error::6%25'%0A%0AOne%0Atwo",
    ]


def test_with_no_patch_the_suspect_is_marked_and_clean_code_is_not(capsys):
    annotations.print_github(Outcome("clean"))
    annotations.print_github(Outcome("not_fixed", suspects=["shop.py:12 (Cart.total)"]))
    assert capsys.readouterr().out.startswith("::error file=shop.py,line=12,endLine=12,")


def test_the_fix_in_sarif_gives_the_patched_file(capsys):
    annotations.print_sarif(FIXED)
    results = json.loads(capsys.readouterr().out)["runs"][0]["results"]
    (change,), lines = results[1]["fixes"][0]["artifactChanges"], BEFORE.decode().splitlines(True)
    for step in reversed(change["replacements"]):
        region = step["deletedRegion"]
        lines[region["startLine"] - 1 : region["endLine"] - 1] = [step["insertedContent"]["text"]]
    assert ("".join(lines).encode(), change["artifactLocation"]["uri"]) == (AFTER, "a%2Cb%3A%20c.py")


@pytest.mark.slow
def test_a_failure_cannot_issue_a_workflow_command(repo, reflexi):
    repo.commit(CALC | {"test_calc.py": TEST.replace("add(2, 3) == 5", "not add(2, 3) - 5, '::warning::mine'")})
    done = reflexi("fix", "--format", "github", text=True)
    first, *_, resumed, last = done.stdout.splitlines()
    assert (resumed, done.stderr) == (f"::{first.removeprefix('::stop-commands::')}::", "")
    assert last.startswith("::error file=calc.py,line=3,endLine=3,title=reflexi%3A Fixed::-    return a - b%0A")
