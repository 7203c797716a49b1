"""A model behind a server that speaks OpenAI's chat protocol, such as llama.cpp's, Ollama, vLLM or LM Studio."""

from __future__ import annotations

import asyncio
import ipaddress
import math
import os
import re
import time
from collections.abc import Callable, Coroutine, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from functools import cached_property
from random import Random
from threading import Thread
from typing import Any
from urllib.parse import urlsplit

from reflexi.agent.clock import Clock, Stopped
from reflexi.agent.errors import UserError
from reflexi.agent.models.chat import Chat, Full, Prompt, Reply, Unavailable
from reflexi.agent.models.dialogue import Dialogue
from reflexi.agent.policy import POLICY

CONTEXT = 16_384  # Assumed until the server says otherwise.
CONTEXT_FIELDS = ("n_ctx", "context_length", "max_model_len", "loaded_context_length")
TOO_LONG = re.compile(r"(?i)context|too (long|large|many tokens)|maximum.*length")
# llama.cpp and vLLM take the first, and Ollama the second.
NO_THINKING = {"chat_template_kwargs": {"enable_thinking": False}, "reasoning_effort": "none"}
SAMPLE = (
    "def mean(items):\n    total = sum(item for item in items if item is not None)\n    return total / len(items)\n"
)


def _loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


def _contexts(facts: object, name: str) -> Iterator[int]:
    """The context lengths in a server's account of itself, leaving out its other models."""
    if isinstance(facts, dict) and str(facts.get("id") or facts.get("name") or name).removesuffix(":latest") == name:
        yield from (facts[key] for key in CONTEXT_FIELDS if isinstance(facts.get(key), int) and facts[key])
        facts = list(facts.values())
    for part in facts if isinstance(facts, list) else ():
        yield from _contexts(part, name)


class Server(Chat):
    def __init__(self, url: str, name: str | None) -> None:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.username or parts.query:
            raise UserError("Give the server as http://HOST:PORT/v1, and any key in REFLEXI_API_KEY.")
        self.url, self.name = url.rstrip("/") + "/v1" * (not parts.path.strip("/")), name or ""
        self.host, self.remote = parts.hostname, not _loopback(parts.hostname)
        self._key = os.environ.get("REFLEXI_API_KEY", "").strip()
        self._context, self._speed, self._characters = CONTEXT, 0.0, 3.3
        self._tokens, self._answered = 0, False
        self._extras: dict[str, Any] = NO_THINKING

    @property
    def tokens(self) -> int:
        return self._tokens

    def count(self, text: str) -> int:
        return math.ceil(len(text) / self._characters)

    @cached_property
    def _loop(self) -> asyncio.AbstractEventLoop:
        """Requests are tasks on a thread of their own, since cancelling one then closes its connection."""
        loop = asyncio.new_event_loop()
        Thread(target=loop.run_forever, daemon=True).start()
        return loop

    @cached_property
    def _client(self) -> Any:
        import openai

        # The client would send a key, an organisation and headers that the environment holds for OpenAI itself.
        hidden = {name: os.environ.pop(name) for name in list(os.environ) if name.startswith("OPENAI_")}
        http = openai.DefaultAsyncHttpxClient(trust_env=self.remote, follow_redirects=False)
        timeout = openai.Timeout(None, connect=5)  # Beyond that, the run's clock decides.
        client = openai.AsyncOpenAI(base_url=self.url, api_key=self._key or "none", http_client=http, timeout=timeout)
        os.environ.update(hidden)
        return client

    def start(self) -> object:
        return self._loop.call_soon_threadsafe(lambda: self._client)

    def close(self) -> None:
        if "_loop" in vars(self):
            self._loop.call_soon_threadsafe(vars(self).pop("_loop").stop)

    def _problem(self, error: Exception) -> Exception:
        status, body = getattr(error, "status_code", None), getattr(error, "body", None)
        said = str(body.get("message") or body.get("error") or body if isinstance(body, dict) else body or error)
        said = " ".join((said.replace(self._key, "...") if self._key else said).split())[:200]
        if status in (400, 413, 500) and TOO_LONG.search(said):
            return Full(said)
        if status in (401, 403):
            remedy = (
                "refused the key in REFLEXI_API_KEY: correct it" if self._key else "wants a key: set REFLEXI_API_KEY"
            )
        elif status == 404:
            remedy = f"has no model {self.name} ({said}): check the address, and see reflexi model list --server"
        elif status == 429:
            remedy = f"is limiting requests ({said}): try again later"
        elif status or body:
            remedy = f"failed ({said}): see its log"
        else:
            remedy = f"does not answer ({error.__cause__ or said}): start it, or correct --server"
        return Unavailable(f"The server at {self.url} {remedy}.")

    @contextmanager
    def _running(self, work: Coroutine[Any, Any, Any]) -> Iterator[Future[Any]]:
        task = asyncio.run_coroutine_threadsafe(work, self._loop)
        try:
            yield task
        finally:
            task.cancel()

    def _finished(self, task: Future[Any], clock: Clock) -> bool:
        if wait([task], 0.05).done:
            if isinstance(error := task.exception(), Exception):
                raise error if isinstance(error, Full) else self._problem(error) from error
            return True
        try:
            clock.check()
        except Stopped:
            if not (self._answered or clock.cancelled.is_set()):
                remedy = "raise --time-limit, or serve a smaller model"
                raise Unavailable(f"The server at {self.url} did not answer in time: {remedy}.") from None
            raise
        return False

    def _await(self, work: Coroutine[Any, Any, Any], clock: Clock) -> Any:
        with self._running(work) as task:
            while not self._finished(task, clock):
                pass
            return task.result()

    async def _models(self) -> list[str]:
        return [model.id async for model in self._client.models.list()]

    def models(self, clock: Clock) -> list[str]:
        return sorted(self._await(self._models(), clock))

    async def _ask(self, prompt: Prompt, report: Callable[[str], None], **options: Any) -> tuple[bool, int]:
        """Whether the reply ended by itself, and how many of the prompt's tokens the server says that it read."""
        messages = [{"role": "system", "content": prompt.system}, {"role": "user", "content": prompt.user}]
        request = {"model": self.name, "messages": messages, "stream": True, "stream_options": {"include_usage": True}}
        extras, ending, read = self._extras if self._speed < POLICY.fast_reading else {}, None, 0
        try:
            chunks = await self._client.chat.completions.create(**request, **options, extra_body=extras)
        except Exception as error:
            status = getattr(error, "status_code", None)
            if status == 503 and "loading" in str(error).lower():
                await asyncio.sleep(1)
            elif extras and status in (400, 422) and not TOO_LONG.search(str(error)):
                self._extras = {}  # It does not know them.
            else:
                raise
            return await self._ask(prompt, report, **options)
        async with chunks:
            async for chunk in chunks:
                for choice in chunk.choices or ():
                    report(choice.delta.content or "")
                    ending, self._tokens = choice.finish_reason or ending, self._tokens + 1
                read = chunk.usage.prompt_tokens if chunk.usage else read
        self._tokens += read
        return ending == "stop", read

    async def _measure(self) -> None:
        """Its speed and its tokens' length, from two prompts that no cache holds. The first also loads the model."""
        sizes, reads, times = [0, 3 * len(SAMPLE)], [], []
        for size in sizes:
            start, prompt = time.monotonic(), Prompt("Say OK.", f"{time.time_ns()}\n{(SAMPLE * 3)[:size]}")
            reads.append((await self._ask(prompt, lambda _: None, max_tokens=1))[1])
            times.append(time.monotonic() - start)
        if reads[1] > reads[0]:
            self._characters = min(4.5, sizes[1] / (reads[1] - reads[0]))
        self._speed = sizes[1] / self._characters / max(1e-3, times[1] - min(times[0], times[1] / 2))
        root = self.url.removesuffix("/v1")
        for address in f"{self.url}/models", f"{root}/props", f"{root}/api/ps":  # Each kind of server has its own.
            with suppress(Exception):
                facts = await self._client.get(address, cast_to=object, options={"max_retries": 0, "timeout": 2})
                self._context = min(_contexts(facts, self.name.removesuffix(":latest")), default=self._context)

    def limits(self, clock: Clock) -> tuple[int, float]:
        if not self.name:
            if len(names := self.models(clock)) != 1:
                raise Unavailable(f"Name one of the server's models with --model: {', '.join(names) or 'it has none'}.")
            (self.name,) = names
        if not self._speed:
            self._await(self._measure(), clock)
        return self._context, self._speed

    async def _ask_all(
        self, prompt: Prompt, texts: list[str], rows: Sequence[dict[str, Any]]
    ) -> list[tuple[bool, int]]:
        def into(row: int) -> Callable[[str], None]:
            return lambda piece: texts.__setitem__(row, texts[row] + piece)

        tasks = [asyncio.ensure_future(self._ask(prompt, into(row), **options)) for row, options in enumerate(rows)]
        try:
            return await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                task.cancel()

    def stream(self, prompt: Prompt, heat: Sequence[float], limit: int, rng: Random, clock: Clock) -> Iterator[Reply]:
        """Rows end together and in order, so that a seed repeats a run."""
        context, speed = self.limits(clock)
        size = len(prompt.system + prompt.user) / self._characters
        limit = int(min(limit + POLICY.thinking_tokens * (speed >= POLICY.fast_reading), context - size))
        rows = [{"temperature": own, "seed": rng.getrandbits(31), "max_tokens": limit} for own in heat]
        texts = [""] * len(heat)
        self.trace("prompt", system=prompt.system, user=prompt.user)
        try:
            if limit < 1:
                raise Full
            with self._running(self._ask_all(prompt, texts, rows)) as task:
                while not self._finished(task, clock):
                    yield Reply(0, texts[0], done=False)
            if any(0 < read < 0.6 * size for _, read in task.result()):  # It cut the prompt without a word.
                raise Full
        except Full as error:
            self._context = int(min(context, size) * 0.7)
            if self._context < POLICY.least_prompt_tokens:
                remedy = "start it with a context of 4096 tokens or more"
                raise Unavailable(f"The server at {self.url} has too little context: {remedy}.") from error
            raise
        self._answered = True
        for row, (text, (whole, _)) in enumerate(zip(texts, task.result(), strict=True)):
            self.trace("reply", text=text, whole=whole)
            yield Reply(row, text, True, whole)

    def replies(self, prompt: Prompt, rows: int, rng: Random, clock: Clock) -> Dialogue:
        return Dialogue(self, prompt, rows, rng, clock)
