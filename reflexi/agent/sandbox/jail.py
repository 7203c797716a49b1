"""Confines one command, and stays outside to end it. Run as a script, so that it starts in milliseconds.

The parent holds the other end of a pipe, the lifeline. When that closes, even by `kill -9`, everything ends.
"""

import contextlib
import ctypes
import fcntl
import json
import os
import resource
import signal
import struct
import sys
from typing import Any

UNAVAILABLE = 97
SCRATCH_SIZE = "4g"
DEVICES = ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"]

MS_RDONLY, MS_NOSUID, MS_NODEV, MS_NOEXEC, MS_BIND, MS_REC, MS_PRIVATE = 1, 2, 4, 8, 1 << 12, 1 << 14, 1 << 18
NEW_MOUNTS, NEW_IPC, NEW_USER, NEW_PIDS, NEW_NETWORK = 1 << 17, 1 << 27, 1 << 28, 1 << 29, 1 << 30
PR_SET_SECCOMP, PR_CAPBSET_DROP, PR_SET_CHILD_SUBREAPER, PR_SET_NO_NEW_PRIVS = 22, 24, 36, 38
MOUNT_SETATTR, LANDLOCK_CREATE, LANDLOCK_ADD, LANDLOCK_RESTRICT, IO_URING_SETUP = 442, 444, 445, 446, 425

libc = ctypes.CDLL(None, use_errno=True)


def call(function: str, *args: Any) -> int:
    words = (ctypes.c_long(a) if isinstance(a, int) else os.fsencode(a) if isinstance(a, str) else a for a in args)
    result: int = getattr(libc, function)(*words)
    if result < 0:
        raise OSError(ctypes.get_errno(), f"{function}: {os.strerror(ctypes.get_errno())}")
    return result


def enter_namespaces(network: bool) -> None:
    user, group = os.getuid(), os.getgid()
    call("unshare", NEW_USER | NEW_MOUNTS | NEW_PIDS | NEW_IPC | (0 if network else NEW_NETWORK))
    for name, text in ("setgroups", "deny"), ("uid_map", f"{user} {user} 1"), ("gid_map", f"{group} {group} 1"):
        with open(f"/proc/self/{name}", "w") as file:
            file.write(text)
    if not network:
        set_flags, up = 0x8914, struct.pack("16sH22x", b"lo", 1)
        fcntl.ioctl(call("socket", 2, 2 | os.O_CLOEXEC, 0), set_flags, up)


def build_root(project: str, home: str, readable: list[str]) -> None:
    """A new root in memory: `readable` as it is, an empty home, and the project under a throwaway layer."""
    call("mount", None, "/", None, MS_REC | MS_PRIVATE, None)
    # Held open, because the staging folder is about to hide /tmp.
    held = {path: f"/proc/self/fd/{os.open(path, os.O_PATH)}" for path in [project, *readable, *DEVICES]}
    call("mount", "tmpfs", "/tmp", "tmpfs", MS_NOSUID | MS_NODEV, f"size={SCRATCH_SIZE}")
    root = "/tmp/root"
    for folder in "tmp", "var/tmp", "proc", "dev/shm", "dev/pts", "../upper", "../work", "../home":
        os.makedirs(os.path.normpath(f"{root}/{folder}"))
    placed: list[str] = []
    for path in sorted({*held, home}):
        above = max((other for other in placed if path.startswith(other + "/")), key=len, default=None)
        if above == project or (above not in (None, home) and path not in (project, home)):
            continue
        if path == home or os.path.isdir(held[path]):
            os.makedirs(root + path, exist_ok=True)
        else:
            os.makedirs(os.path.dirname(root + path), exist_ok=True)
            os.close(os.open(root + path, os.O_CREAT))
        if path == project:
            layers = f"lowerdir={held[path]},upperdir=/tmp/upper,workdir=/tmp/work,userxattr"
            call("mount", "overlay", root + path, "overlay", 0, layers)
        else:
            call("mount", held.get(path, "/tmp/home"), root + path, None, MS_BIND | MS_REC, None)
            if path in readable:
                recursive, read_only = 0x8000, struct.pack("4Q", MS_RDONLY, 0, 0, 0)
                call("syscall", MOUNT_SETATTR, -1, root + path, recursive, read_only, len(read_only))
        placed.append(path)
    call("mount", "proc", root + "/proc", "proc", MS_RDONLY | MS_NOSUID | MS_NODEV | MS_NOEXEC, None)
    call("mount", "devpts", root + "/dev/pts", "devpts", 0, "newinstance,ptmxmode=666")
    streams = {name: f"/proc/self/fd/{number}" for number, name in enumerate(["stdin", "stdout", "stderr"])}
    for name, target in {"fd": "/proc/self/fd", "ptmx": "pts/ptmx", **streams}.items():
        os.symlink(target, f"{root}/dev/{name}")
    os.chroot(root)
    drop_privileges()


def drop_privileges() -> None:
    """Without this, root would keep its powers, such as undoing the mounts."""
    with contextlib.suppress(OSError):
        for capability in range(64):
            call("prctl", PR_CAPBSET_DROP, capability, 0, 0, 0)
    call("prctl", PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)


def landlock_version() -> int:
    return max(0, int(libc.syscall(LANDLOCK_CREATE, None, 0, 1)))


def landlock(readable: list[str], writable: list[str], sockets: list[str], network: bool) -> None:
    version = landlock_version()
    if version < 3:
        raise OSError("Landlock is missing, or too old to stop truncation")
    everything = (1 << (17 if version >= 9 else 16 if version >= 5 else 15)) - 1
    reading, on_files = 0b1101, 0b11100000000000111
    scoped = 0 if version < 6 else 2 if network else 3  # Signals, and abstract Unix sockets.
    rules = call("syscall", LANDLOCK_CREATE, struct.pack("3Q", everything, 0, scoped), 24, 0)
    granted = (readable, reading), (writable, everything), (sockets, reading | everything & 1 << 16)
    for path, rights in ((path, rights) for paths, rights in granted for path in paths):
        rule = struct.pack("=Qi", rights if os.path.isdir(path) else rights & on_files, os.open(path, os.O_PATH))
        call("syscall", LANDLOCK_ADD, rules, 1, rule, 0)
    drop_privileges()
    call("syscall", LANDLOCK_RESTRICT, rules, 0)


def forbid_sockets() -> None:
    """Landlock does not cover every kind of socket. Pairs stay allowed, since asyncio needs them.

    From its ninth version it confines Unix sockets, which multiprocessing uses, so those are allowed too.
    """
    machines = {"x86_64": (0xC000003E, 41), "aarch64": (0xC00000B7, 198)}
    if os.uname().machine not in machines:
        raise OSError("no system call filter for this processor")
    architecture, socket = machines[os.uname().machine]
    load, equal, at_least, answer, allow, deny = 0x20, 0x15, 0x35, 0x06, 0x7FFF0000, 0x00050000 | 13
    unix = 1
    program = [
        (load, 0, 0, 4),
        (equal, 0, 7, architecture),
        (load, 0, 0, 0),
        (at_least, 5, 0, 1 << 30),
        (equal, 4, 0, IO_URING_SETUP),
        (equal, 0, 2, socket),
        (load, 0, 0, 16),
        (equal, int(landlock_version() < 9), 1, unix),
        (answer, 0, 0, allow),
        (answer, 0, 0, deny),
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in program))
    call("prctl", PR_SET_SECCOMP, 2, struct.pack("HP", len(program), ctypes.addressof(code)), 0, 0)


def seatbelt(readable: list[str], writable: list[str], network: bool) -> list[str]:
    def paths(group: list[str]) -> str:
        return " ".join(f"(subpath {json.dumps(path, ensure_ascii=False)})" for path in group)

    profile = f"""(version 1) (deny default) (import "system.sb")
        (allow process-fork process-exec sysctl-read file-read-metadata ipc-posix-sem ipc-posix-shm)
        (allow signal (target same-sandbox))
        (allow file-read* file-map-executable {paths(readable + writable)}) (allow file-write* {paths(writable)})
        {"(allow network* system-socket) (system-network)" if network else "(deny network*)"}"""
    return ["/usr/bin/sandbox-exec", "-p", profile]


def confine_and_run(spec: dict[str, Any]) -> None:
    argv, readable, network = spec["argv"], spec["readable"], spec["network"]
    os.setsid()
    if spec["kind"] == "namespaces":
        build_root(spec["project"], spec["home"], readable)
        if landlock_version() >= 3:
            landlock(["/"], [spec["project"], spec["home"], "/tmp", "/var/tmp", "/dev"], spec["sockets"], network)
        if worker := os.fork():
            while os.wait()[0] != worker:  # As process 1, collect orphans.
                pass
            os._exit(0)
    elif spec["kind"] == "landlock":
        landlock(
            [*readable, "/proc"], [spec["scratch"], *DEVICES, *["/dev/shm"] * spec["shm"]], spec["sockets"], network
        )
        if not network:
            forbid_sockets()
    elif spec["kind"] == "seatbelt":
        argv = seatbelt(readable, [spec["scratch"], *DEVICES], network) + argv
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with contextlib.suppress(ValueError, OSError):  # The system's own limit may be lower, and macOS has none.
        resource.setrlimit(resource.RLIMIT_FSIZE, (2**32, 2**32))
        resource.setrlimit(resource.RLIMIT_DATA, (spec["memory"], spec["memory"]))
    os.chdir(spec["cwd"])
    os.execv(argv[0], argv)


def end_all(child: int) -> None:
    """Kill `child`, then each orphan that falls to this process."""
    doomed = [child]
    while doomed:
        for pid in doomed:
            for target in -pid, pid:
                with contextlib.suppress(OSError):
                    os.kill(target, signal.SIGKILL)
            os.waitpid(pid, 0)
        doomed = []
        with contextlib.suppress(OSError), open(f"/proc/self/task/{os.getpid()}/children") as file:
            doomed = [int(pid) for pid in file.read().split()]


def main() -> None:
    spec = json.loads(sys.argv[1])
    try:
        if sys.platform == "linux":
            call("prctl", PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        if spec["kind"] == "namespaces":
            enter_namespaces(spec["network"])
        if not (child := os.fork()):
            os.close(spec["lifeline"])
            confine_and_run(spec)
    except OSError as error:
        print(error, file=sys.stderr, flush=True)
        os._exit(UNAVAILABLE)
    os.closerange(0, 3)
    os.read(spec["lifeline"], 1)
    end_all(child)
    if spec["scratch"]:
        import shutil

        shutil.rmtree(spec["scratch"], ignore_errors=True)


if __name__ == "__main__":
    main()
