"""Notes what the code asks of its surroundings and does not get: variables, files, programs, packages and services.

Code may swallow the refusal and fail much later, so each is noted where it happens. The agent judges which matter.
"""

from __future__ import annotations

import contextlib
import difflib
import errno
import os
import pathlib
import re
import shutil
import sys
import tempfile
import traceback
import types
from types import FrameType
from typing import Any, Callable, Iterable, Optional, Tuple

from .channel import Message

STAND_IN = "48151"  # True, a number, and unlikely to turn up by chance.
NO_SERVICE = re.compile(
    r"Network is unreachable|Connection refused|ECONNREFUSED|ENETUNREACH|EAI_AGAIN|ENOTFOUND|Can't connect to"
    r"|failure in name resolution|Could not (resolve|translate) host|dial (tcp|udp|unix)|connection to server",
    re.I,
)
UNREACHABLE = (errno.ENETUNREACH, errno.EHOSTUNREACH, errno.ECONNREFUSED, errno.EADDRNOTAVAIL)
REFUSED = (errno.EROFS, errno.EACCES, errno.EPERM, errno.ENOSPC, errno.EXDEV, errno.EOVERFLOW)
# Functions that answer with False or None where something is missing. Each takes its name first.
QUESTIONS = {getattr(getattr(os.path, name), "__code__", None): "file" for name in ("exists", "isfile", "isdir")}
QUESTIONS.update({getattr(pathlib.Path, name).__code__: "file" for name in ("exists", "is_file", "is_dir")})
QUESTIONS[shutil.which.__code__] = "program"
CHANGES = ("os.remove", "os.rename", "os.mkdir", "os.rmdir", "os.chmod", "os.link", "os.symlink")
GO_BETWEENS = re.compile(r"(os|posixpath|genericpath|collections\.abc|pathlib|shutil|subprocess|codecs|glob)(\..*)?")
MACHINERY = ("importlib", "_frozen_importlib", "zipimport", "_pytest", "pluggy", "linecache", "_reflexi", "unittest")
SHELL_WORDS = {"cd", "exit", "export", "set", "for", "if", "while", "exec", "trap", "source", "ulimit", "umask", "read"}

Place = Callable[[str], Optional[Tuple[str, bool]]]


def nearest(name: str, known: Iterable[str]) -> str:
    """What `name` is a misspelling of. Names that differ by a number are siblings."""
    others = [other for other in known if re.sub(r"\d", "", other) != re.sub(r"\d", "", name)]
    return "".join(difflib.get_close_matches(name, others, 1, 0.85))


def chain(error: BaseException | None) -> list[BaseException]:
    """An exception, its causes, and the members of any group among them."""
    found = [error] if error is not None else []
    for link in found:
        members = getattr(link, "exceptions", ()) if type(link).__name__.endswith("ExceptionGroup") else ()
        linked = [*members, link.__cause__ or link.__context__]
        found += [other for other in linked if other is not None and len(found) < 16]
    return found


def supply(kind: str, name: str) -> None:
    """A stand-in for what is missing, to learn whether a test depends on it."""
    if kind == "variable":
        os.environ[name] = STAND_IN
    elif kind == "module":
        sys.modules[name] = types.ModuleType(name)
    else:
        if kind == "program" and os.sep not in name:
            name = os.path.join(tempfile.mkdtemp(), name)
            os.environ["PATH"] += os.pathsep + os.path.dirname(name)
        with contextlib.suppress(OSError):
            os.makedirs(os.path.dirname(name), exist_ok=True)
            with open(name, "w") as file:
                file.write("#!/bin/sh\n" * (kind == "program"))
            os.chmod(name, 0o755)


class Lacks:
    def __init__(self, place: Place, withheld: Iterable[str], code_ran: Callable[[], bool]) -> None:
        self._place, self._withheld, self._code_ran = place, set(withheld), code_ran
        self._found: dict[tuple[str, str], Message] = {}
        self._read: set[str] = set()
        self._at_import: tuple[dict[tuple[str, str], Message], set[str]] = {}, set()
        self._removed: set[str] = set()
        self._address = ""
        self._changed: set[str] = set()
        self.active = self._serving = False
        self._watch_environment()

    def imported(self) -> None:
        """What the import lacked, every test lacks."""
        self._at_import = {key: {**lack, "at_import": True} for key, lack in self._found.items()}, self._read

    def restart(self) -> None:
        self._found, self._read, self._address = dict(self._at_import[0]), set(self._at_import[1]), ""
        self._removed, self._changed = set(), set()

    def forget_raised(self) -> None:
        """What stopped one module from importing is not what the others lack."""
        self._found = {key: lack for key, lack in self._found.items() if not lack.get("raised")}

    def report(self) -> Message:
        lacks = [lack for (kind, name), lack in self._found.items() if kind != "file" or not os.path.exists(name)]
        return {"lacks": lacks[:60], "read": sorted(self._read)[:200]}

    def _asker(self, frame: FrameType | None) -> Message | None:
        """The project's innermost frame, and whether it asked directly or through a library."""
        direct = True
        while frame:
            place, module = self._place(frame.f_code.co_filename), str(frame.f_globals.get("__name__"))
            if place:
                return {"path": place[0], "line": (frame.f_lineno or 1) - 1, "direct": direct, "by_test": place[1]}
            if module.startswith(MACHINERY):
                break
            frame, direct = frame.f_back, direct and bool(GO_BETWEENS.fullmatch(module))
        return None

    def _note(self, kind: str, name: str, asker: Message | None, **more: Any) -> None:
        # A test that looks for a file after calling the code is looking for the code's output.
        if asker and not (asker.pop("by_test") and kind == "file" and self._code_ran()):
            self._found.setdefault((kind, name), {"kind": kind, "name": name, **asker, **more})

    def _watch_environment(self) -> None:
        environ = type(os.environ)
        lookup = environ.__getitem__

        def watched(mapping: Any, name: str) -> Any:
            try:
                value = lookup(mapping, name)
            except KeyError:
                self._look_up(name, sys._getframe(1), False)
                raise
            self._look_up(name, sys._getframe(1), True)
            return value

        environ.__getitem__ = watched  # type: ignore[method-assign]

    def _look_up(self, name: str, frame: FrameType, found: bool) -> None:
        if not (self.active and isinstance(name, str)):
            return
        how = frame.f_code.co_name if frame.f_globals.get("__name__") == "collections.abc" else ""
        caller = frame.f_back if how and frame.f_back else frame
        if how in ("pop", "popitem") or caller.f_globals.get("__name__") == "_pytest.monkeypatch":
            self._removed.add("*" if how == "popitem" else name)  # A test that unsets it means it to be unset.
        elif found:
            self._read.update([f"${name}"] if how in ("", "get") and self._asker(frame) else [])
        elif not self._removed & {name, "*"} and ("variable", name) not in self._found:
            optional = how == "setdefault" or (how == "get" and frame.f_locals["default"] not in (None, ""))
            asker = self._asker(frame) if name in self._withheld or not optional else None
            if asker:
                self._note("variable", name, asker, near=nearest(name, [*os.environ, *self._withheld]))

    def _wanted(self, kind: str, name: Any, frame: FrameType | None) -> None:
        asker = self._asker(frame) if isinstance(name, (str, bytes, os.PathLike)) else None
        if not asker:
            return
        name = os.fsdecode(name)
        if kind == "program":
            self._note(kind, name, None if shutil.which(name) else asker)
            return
        path = os.path.abspath(name)
        folder, place = os.path.dirname(path), self._place(path)
        if os.path.exists(path):
            self._read.update(place[:1] if place else ())
        elif (kind, path) not in self._found:
            near = nearest(os.path.basename(path), os.listdir(folder) if os.access(folder, os.R_OK) else ())
            temporary = not place and path.startswith(tempfile.gettempdir() + os.sep)
            self._note(kind, path, asker, near=near and os.path.join(folder, near), temporary=temporary)

    @contextlib.contextmanager
    def _aside(self) -> Any:
        """This module's own looks at files are not the code's, and must never raise into it."""
        self.active = False
        try:
            with contextlib.suppress(OSError, ValueError):
                yield
        finally:
            self.active = True

    def on_question(self, frame: FrameType) -> None:
        if self.active and not (frame.f_back and frame.f_back.f_globals.get("__name__") == "shutil"):
            with self._aside():
                self._wanted(QUESTIONS[frame.f_code], frame.f_locals[frame.f_code.co_varnames[0]], frame)

    def on_audit(self, event: str, args: tuple[Any, ...], frame: FrameType) -> None:
        with self._aside():
            if event in ("open", "os.listdir", "os.scandir", *CHANGES):
                if event in CHANGES or (event == "open" and args[2] & (os.O_WRONLY | os.O_CREAT)):
                    self._changed.add(str(args[0]))
                elif event != "open" or args[1]:  # os.open's paths may be from any folder.
                    self._wanted("file", args[0], frame)
            elif event in ("subprocess.Popen", "os.system"):
                argv = ["sh", "-c", args[0]] if event == "os.system" else args[1]
                argv = list(argv) if isinstance(argv, (list, tuple)) else [argv]
                word = re.match(r"\s*([\w.+-]+)(\s|$)", os.fsdecode(argv[2])) if argv[1:2] == ["-c"] else None
                in_shell = word and os.fsdecode(argv[0]).endswith("sh") and word[1] not in SHELL_WORDS
                self._wanted("program", word[1] if word and in_shell else argv[0], frame)
            elif event in ("socket.connect", "socket.getaddrinfo"):
                address = args[1] if event == "socket.connect" else args[:2]
                self._address = ":".join(map(str, address[:2])) if isinstance(address, tuple) else os.fsdecode(address)
                # connect_ex raises nothing, so try it too, unless that could disturb a server of the test's own.
                if event == "socket.connect" and "connect_ex" in frame.f_code.co_names and not self._serving:
                    with type(args[0])(args[0].family, args[0].type) as other:
                        other.settimeout(0.2)
                        self._note("service", self._address, self._asker(frame) if other.connect_ex(address) else None)
            elif event == "socket.bind":
                self._serving = True
            elif event == "socket.__new__":
                self._address = self._address or "a socket"

    def _meant_by(self, error: BaseException) -> tuple[str, str] | None:
        """The lack that an exception stands for. One that a test or a mock raised stands for none."""
        stack = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
        modules = [str(frame.f_globals.get("__name__")) for frame in stack]
        number, filename = (error.errno, error.filename) if isinstance(error, OSError) else (None, None)
        path = os.fsdecode(filename) if isinstance(filename, (str, bytes, os.PathLike)) else ""
        words = " ".join(arg for arg in error.args if isinstance(arg, str))
        if modules[-1:] == ["unittest.mock"] or not stack:
            return None
        if isinstance(error, ModuleNotFoundError) and error.name:
            return "module", error.name
        if isinstance(error, KeyError) and modules[-1] == "os":
            return "variable", words
        if type(error).__name__.endswith("MemoryError") or number == errno.ENOMEM:
            return "memory", ""
        if self._address and not path and (number in (*UNREACHABLE, errno.ENOENT) or "socket" in modules):
            return ("service", self._address) if isinstance(error, OSError) else None
        if NO_SERVICE.search(words) and not self._place(stack[-1].f_code.co_filename):  # From a driver in C.
            return "service", self._address or words.partition("\n")[0][:160]
        if number == errno.ENOENT and path:
            kind = "program" if "subprocess" in modules else "output" if path in self._changed else "file"
            return kind, path if kind == "program" else os.path.abspath(path)
        if number in REFUSED:
            return "access", "/dev/shm" if "multiprocessing.synchronize" in modules else path and os.path.abspath(path)
        return None

    def on_exception(self, error: BaseException, frame: FrameType | None) -> None:
        """One that passes through the project's `frame`, or, with none, that ended the test."""
        for link in chain(error):
            key = self._meant_by(link)
            if key and key[0] == "file" and frame:  # Not every look at a file is audited.
                with self._aside():
                    self._wanted(*key, frame)
            elif key and key[0] not in ("variable", "file", "program"):  # Those were noted as they were asked for.
                temporary = key[1].startswith(tempfile.gettempdir() + os.sep) and not self._place(key[1])
                asker = self._asker(frame) if frame else {"by_test": False}
                self._note(*key, asker, temporary=temporary)
            if key in self._found and not frame:
                self._found[key] = {**self._found[key], "raised": True}
