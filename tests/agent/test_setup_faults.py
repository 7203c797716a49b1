"""A failure that the set-up caused is an error that names what is missing. One that the code caused is still a bug."""

import shutil
import socket
import subprocess
import sys

import pytest

from reflexi.agent.testing.judge import Judge
from tests.samples import BUGGY, FIXED, change, module

pytestmark = pytest.mark.slow

SIGNED = 'assert sign("ann").startswith("ann:")'
MISSING = {
    "a variable": (
        'import os\ndef sign(name):\n    secret = os.environ["APP_SECRET"]\n    return f"{name}:{hash(secret)}"\n',
        SIGNED,
        "variable APP_SECRET is not set: set it and pass --allow env:APP_SECRET",
    ),
    "a None from getenv": (
        'import os\ndef sign(name):\n    secret = os.getenv("APP_SECRET")\n    return name + ":" + secret.upper()\n',
        SIGNED,
        "variable APP_SECRET is not set",
    ),
    "a None from getenv at import": (
        'import os\nSECRET = os.getenv("APP_SECRET")\ndef sign(name):\n    return f"{name}:{len(SECRET)}"\n',
        SIGNED,
        "variable APP_SECRET is not set",
    ),
    "a file": (
        'def is_allowed(name):\n    with open("blocklist.txt") as file:\n        return name not in file.read().split()\n',
        'assert is_allowed("ann")',
        "file blocklist.txt does not exist: create it",
    ),
    "a file that is looked for first": (
        'import os\ndef is_allowed(name):\n    if not os.path.exists("blocklist.txt"):\n        return False\n'
        '    return name not in open("blocklist.txt").read()\n',
        'assert is_allowed("ann")',
        "file blocklist.txt does not exist",
    ),
    "a file that a library passes over": (
        "import configparser\ndef host():\n    c = configparser.ConfigParser()\n    c.read('app.ini')\n    return c['db']\n",
        "assert host()",
        "file app.ini does not exist",
    ),
    "a program": (
        'import subprocess\ndef upload(name, store):\n    subprocess.run(["zqscan", name], check=True)\n'
        "    return [*store, name]\n",
        'assert upload("a.txt", []) == ["a.txt"]',
        "program zqscan is not installed: install it",
    ),
    "a program behind a shell": (
        'import subprocess\ndef is_safe(name):\n    return subprocess.run(f"zqscan {name}", shell=True).returncode == 0\n',
        'assert is_safe("a.txt")',
        "program zqscan is not installed",
    ),
    "an optional package": (
        "try:\n    import zqyaml\nexcept ImportError:\n    zqyaml = None\ndef load(text):\n    return zqyaml.load(text)\n",
        'assert load("a: 1") == {"a": 1}',
        "has no module zqyaml",
    ),
    "a package whose name is like the library's": (
        "import httpq\ndef status(url):\n    return httpq.get(url).status\n",
        "assert status",
        "has no module httpq",
    ),
    "memory that is never touched": (
        "def grid():\n    return len(bytes(20000 * 20000 * 8))\n",
        "assert grid()",
        "--allow memory:",
    ),
}


@pytest.mark.parametrize(("code", "check", "remedy"), MISSING.values(), ids=MISSING)
def test_what_is_lacking_is_named(repo, refusal, code, check, remedy):
    repo.commit(module(code, check))
    assert remedy in refusal("shop.py")


def test_a_commands_output_names_what_is_lacking(repo, refusal):
    for name in "a variable", "a None from getenv", "a file", "a program":
        code, check, remedy = MISSING[name]
        repo.write({"shop.py": code, "main.py": f"from shop import *\n{check}\n"})
        assert remedy in refusal("shop.py", test="python main.py")


def test_a_service_that_is_down_or_cut_off(repo, refusal):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        code = f"import socket\ndef up():\n    try:\n        return bool(socket.create_connection({unused.getsockname()}))\n"
        repo.commit(module(code + "    except OSError:\n        return False\n", "assert up()"))
        assert "--allow network" in refusal("shop.py")
        repo.write(
            {
                "shop.py": f"import socket\ndef up():\n    return not socket.socket().connect_ex({unused.getsockname()})\n"
            }
        )
        assert "nothing answers at 127.0.0.1:" in refusal("shop.py", allow=["network"])


def test_a_swallowed_denial_is_no_bug(repo, refusal, tmp_path):
    (rates := tmp_path / "rates").write_text("19")
    code = f"def vat():\n    try:\n        return int(open({str(rates)!r}).read())\n    except OSError:\n        return 0\n"
    repo.commit(module(code, "assert vat() == 19"))
    assert f"--allow read:{rates}" in refusal("shop.py")


def test_a_database_on_a_unix_socket(repo, refusal, runner_for, tmp_path_factory):
    path = str(tmp_path_factory.mktemp("db") / "socket")
    code = f"import socket\ndef connect():\n    socket.socket(socket.AF_UNIX).connect({path!r})\n"
    repo.commit(module(code, "connect()"))
    with socket.create_server(path, family=socket.AF_UNIX):
        assert f"--allow read:{path}" in refusal("shop.py", allow=["network"])
        assert runner_for("shop.py", allow=["network", f"read:{path}"]).report({}).counts == (1, 0)


def test_an_environments_shared_data_is_seen(repo, runner_for, tmp_path, monkeypatch):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", prefix := tmp_path / "env"], check=True)
    (prefix / "conda-meta").mkdir()
    (prefix / "share/zones").mkdir(parents=True)
    monkeypatch.setenv("VIRTUAL_ENV", str(prefix))
    test = "import os, sys, unittest\nclass T(unittest.TestCase):\n    def test(self):\n"
    repo.commit({"test_zones.py": test + "        os.listdir(sys.prefix + '/share/zones')\n"})
    assert runner_for().report({}).counts == (1, 0)


BUGS = {
    "an unset switch": (
        "import os\ndef add(a, b):\n    if os.getenv('TRACE'):\n        print(a)\n    return a - b\n",
        "assert add(2, 3) == 5",
    ),
    "a variable with a default": (
        "import os\ndef size():\n    return int(os.getenv('PAGE', '20')) - 1\n",
        "assert size() == 20",
    ),
    "a variable that the test unsets": (
        "import os\ndef token():\n    return os.environ['TOKEN']\n",
        "os.environ.pop('TOKEN', None)\nassert token() is None",
    ),
    "an optional file": (
        "import os\ndef add(a, b):\n    os.path.exists('local.cfg')\n    return a - b\n",
        "assert add(2, 3) == 5",
    ),
    "an optional package": (
        "try:\n    import zqfast\nexcept ImportError:\n    pass\n" + BUGGY,
        "assert add(2, 3) == 5",
    ),
    "a file that the test leaves out": (
        "def load(path):\n    return open(path).read()\n",
        "assert load(tmp_path / 'a.txt') == ''",
    ),
    "a file that the code should write": ("def export(name):\n    return name\n", "export('out.csv')\nopen('out.csv')"),
    "a loop that fills the memory": ("def grow(xs):\n    while xs:\n        xs.append(bytes(10**8))\n", "grow([1])"),
}


@pytest.mark.parametrize(("code", "check"), BUGS.values(), ids=BUGS)
def test_a_lack_that_is_not_the_cause_hides_no_bug(repo, runner_for, code, check):
    repo.commit(module(code, check))
    assert len(runner_for("shop.py").report({}).failing) == 1


def test_a_hint_says_that_something_is_missing_on_purpose(repo, fix):
    repo.commit(module("import os\ndef port():\n    return os.environ['PORT']\n", "assert port() is None"))
    assert fix("shop.py", wish="PORT is optional", limit=4).before == (0, 1)


def test_a_misspelt_file_is_mended_and_not_done_without(repo, runner_for, fix):
    code, check, _ = MISSING["a file"]
    repo.commit(module(code.replace("blocklist", "blocklst"), check) | {"blocklist.txt": "bob\n"})
    runner = runner_for("shop.py")
    report = runner.report({})
    assert Judge(runner).trial(report, change(report, "shop.py", '"blocklst.txt"', "__file__")).kind == "fails"
    assert fix("shop.py").patch["shop.py"].after.decode() == code


def test_a_misspelt_variable_is_mended(repo, fix, monkeypatch):
    code, check, _ = MISSING["a variable"]
    monkeypatch.setenv("APP_SECRET", "s3")
    repo.commit(module(code.replace("APP_SECRET", "APP_SECERT"), check))
    assert fix("shop.py", allow=["env:APP_SECRET"]).patch["shop.py"].after.decode() == code


def test_a_slow_test_is_not_a_hang(repo, fix):
    repo.commit(
        module("import time\ndef settle(xs):\n    time.sleep(3.3)\n    return sum(xs)\n", "assert settle([1, 2]) == 3")
    )
    passing, unfinished = fix("shop.py", limit=15), fix("shop.py", limit=3)
    assert (passing.status, unfinished.status, unfinished.patch) == ("clean", "unchecked", {})
    assert "shop.py:3: raise --time-limit" in unfinished.notes[0]


@pytest.mark.parametrize(
    ("loop", "endless"),
    [
        ("while n:\n        total += 1", True),
        ("while n < 3:\n        time.sleep(0.01)", True),
        (
            "while n != 1:\n        n = n // 2 if n % 2 == 0 else 3 * n - 1 if n > 1 else 5\n        n = n or 5\n        n += 4 * (n == 1)",
            True,
        ),
        ("while not big(n):\n        total += 1", True),
        ("while n < 3:\n        n -= 1", True),
        ("while n < 10**12:\n        n += 1", False),
        ("done = False\n    while not done:\n        done = (n := n + 1) > 10**12", False),
        ("while not late():\n        pass", False),
        ("while True:\n        time.sleep(0.01)\n        if (n := n + 1) > 10**6:\n            break", False),
    ],
    ids=["stalled", "asleep", "cycling", "behind a call", "receding", "slow", "on a flag", "on a clock", "polling"],
)
def test_an_endless_loop_is_told_from_a_slow_one(repo, runner_for, loop, endless):
    helpers = "import time\nEND = time.time() + 999\ndef big(n):\n    return n > 9\ndef late():\n    return time.time() > END\n"
    repo.commit(module(f"{helpers}def count(n):\n    total = 0\n    {loop}\n    return total\n", "count(2)"))
    report = runner_for("shop.py", limit=60 if endless else 3).report({})
    assert ([result.kind for result in report.failing], len(report.unfinished)) == (["timeout"] * endless, not endless)


@pytest.mark.skipif(not shutil.which("node"), reason="needs node")
def test_what_node_lacks_is_named(repo, refusal):
    repo.commit({"package.json": '{"scripts": {"test": "node shop.js"}}', "shop.js": "require('zq-pad')\n"})
    assert "the package zq-pad is not installed: run npm install" in refusal()
    repo.write({"shop.js": "process.env.APP_SECRET.trim()\n"})
    assert "variable APP_SECRET is not set" in refusal()


def test_a_package_that_one_test_file_lacks(repo, refusal, runner_for):
    repo.commit(module(FIXED, "assert add(1, 2) == 3") | {"test_plots.py": "import zqplot\n", "uv.lock": ""})
    assert "has no module zqplot: run uv sync" in refusal()
    assert not runner_for("shop.py").report({}).unchecked
