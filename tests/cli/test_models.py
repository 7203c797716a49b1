"""Choosing and downloading models, against a hub that these tests serve on loopback."""

import hashlib
import os
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from threading import Thread

import pytest

from reflexi.agent.project import settings
from reflexi.cli import catalog, models
from reflexi.quantize import pipeline
from reflexi.quantize.weights import Tensors, read_json
from tests.samples import CALC

pytestmark = pytest.mark.slow

CONTENT = b"GGUF" + bytes(range(256)) * 40
DIGEST = hashlib.sha256(CONTENT).hexdigest()
NAME = "owner/repo/model.gguf"


@pytest.fixture
def hub(monkeypatch):
    """The Range header of each download."""
    ranges = []

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self, start=0):
            self.send_response(206 if start else 200)
            headers = {"ETag": DIGEST, "X-Repo-Commit": "0" * 40, "Content-Length": len(CONTENT) - start}
            headers |= {"Content-Range": f"bytes {start}-{len(CONTENT) - 1}/{len(CONTENT)}"} if start else {}
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()

        def do_GET(self):
            ranges.append(self.headers["Range"])
            start = int((self.headers["Range"] or "=0-").split("=")[1].split("-")[0])
            self.do_HEAD(start)
            self.wfile.write(CONTENT[start:])

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        yield ranges
        server.shutdown()


def leave_partial(data):
    target = catalog.find(NAME).path
    Path(f"{target}.{hashlib.sha256(DIGEST.encode()).hexdigest()[:12]}.part").write_bytes(data)
    return target


def test_a_download_resumes_and_is_never_repeated(repo, reflexi, hub):
    target = leave_partial(CONTENT[:1000])
    assert [reflexi("model", "pull", NAME).returncode for _ in range(2)] == [0, 0]
    assert target.read_bytes() == CONTENT
    assert hub == ["bytes=1000-"]


def test_a_damaged_download_is_not_kept(repo, reflexi, hub):
    target = leave_partial(b"rubbish")
    assert b"checksum" in reflexi("model", "pull", NAME).stderr
    assert not target.exists()
    assert reflexi("model", "pull", NAME).returncode == 0


def test_use_sets_the_model_that_a_bare_pull_prepares(repo, reflexi, hub, monkeypatch):
    monkeypatch.delenv("REFLEXI_MODEL")
    assert b"*  reflexicoder-1.7b" in reflexi("model", "list").stdout
    reflexi("model", "use", NAME)
    assert reflexi("model", "pull").returncode == 0
    assert b"*  " + NAME.encode() in reflexi("model", "list").stdout
    assert hub == [None]


def test_a_repository_cannot_start_a_download(repo, reflexi, hub, monkeypatch):
    monkeypatch.delenv("REFLEXI_MODEL")
    repo.commit({**CALC, "pyproject.toml": f"[tool.reflexi]\nmodel = '{NAME}'\n"})
    done = reflexi("fix", "calc.py")
    assert (done.returncode, hub) == (2, [])
    assert b"reflexi model pull" in done.stderr


@pytest.mark.parametrize(("answers", "name"), [([""], "reflexicoder-1.7b"), (["9", "3"], "qwen3-4b")])
def test_the_first_run_offers_the_choices(repo, monkeypatch, capsys, answers, name):
    monkeypatch.setattr(models, "interactive", lambda: True)
    monkeypatch.setattr("builtins.input", iter(answers).__next__)
    monkeypatch.setattr(catalog, "prepare", lambda model, report: model.path)
    assert models.ready(settings.Settings()).name == settings.load(repo.root, repo.root).model == name
    assert "2.5 GB" in capsys.readouterr().err
    assert not os.listdir(catalog.find(name).path.parent)


def test_the_default_is_its_base_with_the_packaged_adapter(repo, monkeypatch):
    default, base, built = catalog.find(catalog.DEFAULT), catalog.find("smollm2-1.7b"), []
    monkeypatch.setattr(pipeline, "build", lambda source, *_, adapter, check: built.append((source, adapter)))
    (catalog.data_folder("downloads") / base.repo.replace("/", "--")).mkdir()
    catalog.prepare(default, print)
    ((source, folder),) = built
    assert (source, default.kind) == (base.repo, base.kind)
    files = list(Path(folder).iterdir())
    assert sum(path.stat().st_size for path in files) < 10e6
    assert read_json(Path(folder, "adapter_config.json"))["base_model_name_or_path"] == base.repo
    tensors = Tensors(Path(folder), "adapter_model.safetensors")
    assert all(0 < abs(tensors.read(name)).max() < 10 for name in tensors.shapes)
