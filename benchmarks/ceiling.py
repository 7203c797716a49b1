"""A ceiling, and no model's result: python benchmarks/ceiling.py real-bugs.jsonl PYTHON RESULTS.jsonl [PROJECT...]

A stand-in behind a server answers with the maintainers' fix, but only to a prompt of at most 8,000 tokens that shows
every line that the fix replaces, or adjoins. So this measures locating, patching and testing. The agent is told no
file. Tokens are counted with the default model's vocabulary. The same command resumes.
"""

import json
import statistics
import sys
from contextlib import suppress
from dataclasses import asdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread
from typing import Any

from reflexi.agent.code.patch import Patch, diff
from reflexi.agent.code.source import Source
from reflexi.agent.models.llama import Tokenizer
from reflexi.agent.models.server import Server
from reflexi.agent.project.settings import Settings
from reflexi.cli import catalog
from reflexi.train.data import datasets
from reflexi.train.data.tasks import Task, rows
from reflexi.train.evaluation.repair import attempt

PROMPT_TOKENS, TIME_LIMIT = 8000, 40


class StandIn(BaseHTTPRequestHandler):
    tokenizer: Tokenizer
    fix: Patch
    unseen: list[str]
    """The hunks that the best prompt so far left out."""

    @classmethod
    def learn(cls, task: Task) -> None:
        buggy, fixed = (
            Source.decode(task.path, text.encode()) for text in (task.files[task.path], task.reference or "")
        )
        cls.fix = Patch.between({task.path: buggy}, [fixed])
        cls.unseen = cls.left_out("")

    @classmethod
    def left_out(cls, prompt: str) -> list[str]:
        missing = []
        for source, edit in cls.fix.edits:
            start, stop, lines = edit.start, edit.stop, source.lines
            if not "".join(lines[start:stop]).strip():  # It adds lines, so it adjoins the nearest on each side.
                start = next((row for row in range(start - 1, -1, -1) if lines[row].strip()), 0)
                stop = next((row + 1 for row in range(stop, len(lines)) if lines[row].strip()), len(lines))
            if "\n".join(lines[start:stop]).strip("\n") not in prompt:
                missing.append(f"line {edit.start + 1}")
        return missing

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        prompt = "\n".join(message["content"] for message in request["messages"])
        size, unseen = len(self.tokenizer.tokenize(prompt)), self.left_out(prompt)
        self.send_response(200 if size <= PROMPT_TOKENS else 400)
        self.end_headers()
        if size > PROMPT_TOKENS:
            self.wfile.write(b'{"error": {"message": "The prompt exceeds the context."}}')
            return
        StandIn.unseen = min(self.unseen, unseen, key=len)
        text = "I do not see the bug." if unseen else f"```diff\n{diff(self.fix.changes).decode()}```"
        chunk = {"choices": [{"delta": {"content": text}, "finish_reason": "stop"}], "usage": {"prompt_tokens": size}}
        self.wfile.write(f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n".encode())

    def handle(self) -> None:
        with suppress(BrokenPipeError):  # Once one sample is refused, the agent hangs up on the others.
            super().handle()

    def log_message(self, format: str, *args: Any) -> None:
        pass


def main() -> None:
    source, python, results, *projects = sys.argv[1:]
    StandIn.tokenizer, output = Tokenizer(catalog.find(catalog.DEFAULT).path), Path(results)
    server = ThreadingHTTPServer(("127.0.0.1", 0), StandIn)
    Thread(target=server.serve_forever, daemon=True).start()
    output.touch()
    done = {row["task"] for _, row in rows(output)}
    for task in (t for t in datasets.load(source) if t.id not in done and t.id.startswith(tuple(projects) or "")):
        StandIn.learn(task)
        model = Server(f"http://127.0.0.1:{server.server_port}/v1", "stand-in")
        trace = output.with_name(f"{output.stem}-{task.id}.trace")
        result = attempt(task, model, Settings(python=python, time_limit=TIME_LIMIT), locate=True, trace=trace)
        model.close()
        with output.open("a") as file:
            print(json.dumps(asdict(result) | {"unseen": StandIn.unseen}), file=file)
        print(task.id, result.status, result.origin, result.seconds, *StandIn.unseen, flush=True)
    found = [row for _, row in rows(output)]
    fixed = [row for row in found if row["status"] == "fixed"]
    own = sum(row["origin"] == "reasoning" for row in fixed)
    print(f"Ceiling: {len(fixed)} of {len(found)} end fixed, {own} of them with the maintainers' fix,", end=" ")
    print(f"in a median of {statistics.median(row['seconds'] for row in found):.1f} s")


if __name__ == "__main__":
    main()
