"""Says where names are defined, by asking ty's language server about a copy of some files. It runs none of them."""

import json
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any
from urllib.parse import unquote, urlsplit

from ty import find_ty_bin

from reflexi.agent.clock import Clock
from reflexi.agent.code.source import Source
from reflexi.agent.code.spans import Point
from reflexi.agent.errors import UserError


class Resolver:
    def __init__(self, folder: Path, requests: IO[bytes], replies: IO[bytes], clock: Clock) -> None:
        self._folder, self._requests, self._replies, self._clock = folder, requests, replies, clock
        self._opened = set[str]()
        able = {"general": {"positionEncodings": ["utf-8"]}, "textDocument": {"diagnostic": {}}}
        self._ask("initialize", capabilities=able, workspaceFolders=[{"uri": folder.as_uri(), "name": "project"}])
        self._send("initialized", {})

    def _send(self, method: str, params: object, **more: object) -> None:
        body = json.dumps({"jsonrpc": "2.0", "method": method, "params": params, **more}).encode()
        self._requests.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
        self._requests.flush()

    def _ask(self, method: str, **params: object) -> Any:
        self._clock.check()
        self._send(method, params, id=1)
        while header := self._replies.readline():
            self._replies.readline()
            message = json.loads(self._replies.read(int(header.partition(b":")[2])))
            if "method" not in message:
                return message.get("result")
        raise UserError("ty stopped while it was resolving names: reinstall reflexi.")

    def definitions(self, path: str, point: Point) -> set[tuple[str, int]]:
        """Each file and row that may define the name at a point. Libraries' files have absolute paths."""
        file = self._folder / path
        document: dict[str, object] = {"uri": file.as_uri()}
        if path not in self._opened:
            self._opened.add(path)
            whole = document | {"languageId": "python", "version": 1, "text": file.read_text("utf-8")}
            self._send("textDocument/didOpen", {"textDocument": whole})
        position = {"line": point.row, "character": point.column}
        found = self._ask("textDocument/definition", textDocument=document, position=position) or []
        paths = (unquote(urlsplit(place["uri"]).path).removeprefix(f"{self._folder}/") for place in found)
        return {(path, place["range"]["start"]["line"]) for path, place in zip(paths, found, strict=True)}


def _roots(files: Mapping[str, Source], defining: Iterable[str]) -> list[str]:
    """The folders from which the defining files may be imported."""
    above = (folder for path in defining for folder in reversed(Path(path).parents))
    return list(dict.fromkeys([".", *(str(f) for f in above if str(f / "__init__.py") not in files)]))


@contextmanager
def resolving(files: Mapping[str, Source], defining: Iterable[str], clock: Clock) -> Iterator[Resolver]:
    with tempfile.TemporaryDirectory(prefix="reflexi-") as name:
        folder = Path(name).resolve()
        for path, source in files.items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_text("\n".join([*source.lines, ""]), "utf-8")
        roots = json.dumps(_roots(files, defining), ensure_ascii=False)
        (folder / "ty.toml").write_text(f"[environment]\nroot = {roots}\n", "utf-8")
        pipe, silent = subprocess.PIPE, subprocess.DEVNULL
        with subprocess.Popen(
            [find_ty_bin(), "server"], stdin=pipe, stdout=pipe, stderr=silent, cwd=folder, env={}
        ) as ty:
            assert ty.stdin and ty.stdout
            try:
                yield Resolver(folder, ty.stdin, ty.stdout, clock)
            finally:
                ty.kill()
