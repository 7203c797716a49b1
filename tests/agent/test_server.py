"""The loop with a model behind a server."""

import json
import signal
import socket
import subprocess
import time
from contextlib import closing
from pathlib import Path

import pytest

from reflexi.agent.errors import UserError
from reflexi.agent.models.server import Server
from reflexi.agent.project import settings
from tests.samples import BUGGY, CALC, FIXED, module
from tests.server import SILENCE, block

pytestmark = pytest.mark.slow

PRICES = "RATES = {'de': 19}\n\n\ndef vat(country):\n    return RATES[country]\n"
INVOICE = "from prices import vat\n\n\ndef gross(net, country):\n    return net + net * vat(country) // 100\n"
TEST = "from invoice import gross\n\n\ndef test_export():\n    code = 'us'\n    assert gross(200, code) == 205\n"
SHOP = {"prices.py": PRICES, "invoice.py": INVOICE, "test_invoice.py": TEST}
NO_VAT = block("prices.py", "return RATES[country]", "return RATES.get(country, 0)")
DUTY = block(
    "invoice.py",
    "    return net + net * vat(country) // 100",
    "    duty = 5 * (not vat(country))\n    return net + duty + net * vat(country) // 100",
)


@pytest.fixture
def ask(fix, server, repo):
    def run(files=SHOP, strategy="reason", remote=False, **options):
        repo.commit(files)
        with closing(Server(server.url, "coder")) as model:
            model.remote = remote
            return fix(strategy=strategy, chat=model, **{"limit": 20, "policy": {"samples": 1}} | options)

    return run


def test_one_patch_spans_files_and_the_prompt_holds_the_evidence(ask, server):
    server.script = lambda prompt: f"<think>Hm.</think>Exports have no VAT, but pay duty.\n\n{NO_VAT}\n{DUTY}"
    outcome = ask()
    assert (outcome.status, outcome.origin, sorted(outcome.patch)) == (
        "fixed",
        "reasoning",
        ["invoice.py", "prices.py"],
    )
    for evidence in "def test_export", "KeyError", "country = 'us'", "def gross", "RATES = {'de': 19}":
        assert evidence in server.prompts[0]


def test_a_remote_host_gets_no_locals(ask, server):
    server.script = lambda prompt: NO_VAT + DUTY
    ask(remote=True)
    assert "country = 'us'" not in server.prompts[0]
    assert [Server(url, "m").remote for url in ("http://[::1]:1", "http://localhost", "https://a.invalid")] == [0, 0, 1]


def test_each_bad_answer_is_told_why(ask, server):
    wrong = block("prices.py", "return RATES[country]", "return RATES[country.upper()]")
    replies = iter([block("prices.py", "return RATE[country]", "pass"), wrong, "SHOW rounded", NO_VAT + DUTY])
    server.script = lambda prompt: next(replies)
    assert ask(SHOP | {"money.py": "def rounded(cents):\n    return cents\n"}).status == "fixed"
    assert "nearest real lines are in prices.py:\n    return RATES[country]" in server.prompts[1]
    assert "KeyError: 'US'" in server.prompts[2]
    assert "def rounded" in server.prompts[3]


def test_a_test_is_never_edited_and_an_answer_is_never_canned(ask, server):
    canned = block(
        "invoice.py",
        "    return net + net * vat(country) // 100",
        "    if country == 'us':\n        return 205\n    return net",
    )
    replies = iter([block("test_invoice.py", "assert gross(200, code) == 205", "pass"), canned, (401, "")])
    server.script = lambda prompt: next(replies)
    with pytest.raises(UserError, match="wants a key"):
        ask()
    assert "special-cases" in server.prompts[2]


def test_the_uncommitted_diff_is_shown(ask, server, repo, monkeypatch):
    repo.commit(SHOP | {"prices.py": PRICES.replace("19", "16")})
    monkeypatch.setattr(repo, "commit", repo.write)
    server.script = lambda prompt: NO_VAT + DUTY
    ask()
    assert "-RATES = {'de': 16}" in server.prompts[0]


@pytest.mark.parametrize(
    ("reply", "remedy"),
    [
        ((401, "no"), "set REFLEXI_API_KEY"),
        ((404, "model not found"), "has no model coder .* model list --server"),
        ((429, "slow down"), "try again later"),
        ((400, "exceeds the available context size"), "context of 4096 tokens or more"),
        ((500, "out of memory"), "see its log"),
        (SILENCE, "did not answer in time"),
    ],
    ids=["key", "model", "rate", "context", "broken", "slow"],
)
def test_a_servers_trouble_is_told_with_its_remedy(ask, server, reply, remedy):
    server.script = lambda prompt: reply
    with pytest.raises(UserError, match=remedy):
        ask(limit=4 if reply is SILENCE else 20)


def test_a_server_that_is_down_loses_no_patch(repo, fix):
    repo.commit(CALC)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        outcome = fix(chat=Server("http://{}:{}".format(*unused.getsockname()), "coder"))
    assert (outcome.status, outcome.patch["calc.py"].after) == ("doubtful", FIXED.encode())
    assert "no model vouches for it" in outcome.doubts[0]
    assert "start it, or correct --server" in outcome.notes[0]


def test_a_prompt_that_was_cut_in_silence_is_sent_again_shorter(ask, server):
    steps = "".join(
        f"def step_{n}(total):\n    return total + {n} - {n}  # Step {n} of the pipeline.\n" for n in range(120)
    )
    code = steps + "def run():\n    return sum(globals()[f'step_{n}'](1) for n in range(120))\n"
    server.cuts_at, server.script = 1200, lambda prompt: (401, "") if len(prompt) < 8000 else "Half an answer."
    with pytest.raises(UserError, match="key"):
        ask(module(code, "assert run() == 121"))
    assert len(server.prompts[0]) > 8000
    assert not any("could not be used" in prompt for prompt in server.prompts)


def test_each_of_several_versions_in_a_reply_is_tried(ask, server):
    server.script = lambda prompt: f"```python\n{FIXED}```\nOr:\n```python\n{BUGGY.replace('a - b', 'a * b')}```"
    assert ask(CALC).patch["calc.py"].after == FIXED.encode()


def test_an_instruction(ask, server):
    server.script = lambda prompt: f"```python\n{FIXED.replace('a + b', 'int(a) + int(b)')}```"
    outcome = ask({**CALC, "calc.py": FIXED}, "auto", wish="make add take digits")
    assert (outcome.status, b"int(a)" in outcome.patch["calc.py"].after) == ("suggested", True)


@pytest.mark.parametrize("strategy", ["single", "reflexicoder", "ctrl", "codecor"])
def test_the_papers_methods_need_only_chat(ask, server, strategy):
    server.script = lambda prompt: f"Here:\n```python\n{FIXED}```" if "code alone" in prompt else "Yes, it subtracts."
    assert ask(CALC, strategy).patch["calc.py"].after == FIXED.encode()


def test_a_strategy_that_needs_forks_says_so(ask):
    with pytest.raises(UserError, match="leave out --server"):
        ask(CALC, "fork")


def test_a_repository_cannot_name_a_server(repo):
    repo.write({"pyproject.toml": "[tool.reflexi]\nserver = 'http://127.0.0.1:1'\n"})
    with pytest.raises(UserError, match="cannot set server"):
        settings.load(repo.root, repo.root)


def test_the_command_keeps_its_key_to_the_server_and_its_trace_replays(repo, reflexi, server, monkeypatch, tmp_path):
    repo.commit(SHOP | {"conftest.py": "import os\nassert 'sesame' not in str(os.environ)\n"})
    for name, value in {"REFLEXI_API_KEY": "sesame", "REFLEXI_MODEL": "", "OPENAI_ORG_ID": "org-private"}.items():
        monkeypatch.setenv(name, value)
    server.script = lambda prompt: NO_VAT + DUTY
    done = reflexi(
        "fix", "--server", server.url, "--json", "--no-sandbox", "--trace", trace := tmp_path / "trace.jsonl"
    )
    assert (json.loads(done.stdout)["status"], json.loads(done.stdout)["model"]) == ("fixed", "coder")
    assert (server.headers[0]["Authorization"], "org-private" in str(server.headers)) == ("Bearer sesame", False)
    home = list(Path(settings.settings_file()).parent.rglob("*.*"))
    assert not any(b"sesame" in path.read_bytes() for path in [trace, *home])
    assert {"prompt", "reply", "attempt", "ranked", "outcome"} <= {
        json.loads(line)["event"] for line in trace.read_text().splitlines()
    }
    assert json.loads(reflexi("eval", trace, "--json").stdout)["replay"]["origins"] == {"reasoning": 1}
    assert reflexi("model", "list", "--server", server.url).stdout == b"coder\n"


def test_write_and_the_hook(repo, reflexi, server, monkeypatch):
    monkeypatch.setenv("REFLEXI_SERVER", server.url)
    server.script = lambda prompt: f"```python\n{FIXED}```"
    assert reflexi("write", "add(2, 3) == 5", "-o", "calc.py").returncode == 0
    repo.commit({"test_calc.py": CALC["test_calc.py"]})
    repo.write({"calc.py": BUGGY.replace("a - b", "0")})
    repo.git("add", "-A")
    assert b"+    return a + b" in reflexi("hook", "run").stderr


def test_ctrl_c_cancels_the_request(repo, reflexi, server):
    repo.commit(SHOP)
    server.script = lambda prompt: SILENCE
    process = subprocess.Popen(
        ["reflexi", "fix", "--strategy", "reason", "--server", server.url], stderr=subprocess.PIPE
    )
    while not server.prompts and process.poll() is None:
        time.sleep(0.02)
    process.send_signal(signal.SIGINT)
    assert b"before the interrupt" in process.communicate()[1]
    assert server.hung_up.wait(10)
