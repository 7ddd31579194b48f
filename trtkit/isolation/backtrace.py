"""Where in native code a process died: from the C library's own backtrace, from gdb, or from the kernel's log."""

from __future__ import annotations

import contextlib
import ctypes
import faulthandler
import re
import shutil
import signal
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

FAULTS = ("SIGSEGV", "SIGFPE", "SIGABRT", "SIGBUS", "SIGILL")

_HEADING = "Native stack (most recent call first):"
_DEPTH = 56
_STACK_BYTES = 1 << 18
_FATAL = re.compile(r"^Fatal Python error: (Segmentation|Floating|Aborted|Bus error|Illegal)", re.MULTILINE)
_SIGNALS = dict(zip(("Segmentation", "Floating", "Aborted", "Bus error", "Illegal"), FAULTS, strict=True))
_LIBC_FRAME = re.compile(r"^(.+)\(([^()]*)\) ?\[0x[0-9a-f]+\]\s*$", re.MULTILINE)
_GDB_FRAME = re.compile(r"^#\d+ +(?:0x([0-9a-f]+) in )?(.*?)(?: from (.+?))?\s*$", re.MULTILINE)
_GDB_MAPPING = re.compile(r"^ *0x([0-9a-f]+) +0x([0-9a-f]+) +0x\w+ +0x\w+ +(?:[-rwxps]{4} +)?(/.*?)\s*$", re.MULTILINE)
_SYSTEM = re.compile(r"libc[.-]|libpthread|linux-vdso")
# These report or pass on the faults of others.
_BYSTANDERS = re.compile(r"(libc|libpthread|libstdc\+\+|libgcc_s|libm|ld)[.-]|linux-vdso")

_handlers: list[Any] = []  # C keeps only a pointer to each


@dataclass(frozen=True)
class Frame:
    library: str
    place: str

    def __str__(self) -> str:
        return f"{self.library} {self.place}".strip()


def trace_crashes() -> None:
    """In a child process: print the native stack after Python's when it crashes. Needs glibc, but no debugger."""
    if sys.platform != "linux" or not hasattr(libc := ctypes.CDLL(None), "backtrace"):
        return
    addresses, heading = (ctypes.c_void_p * _DEPTH)(), f"\n{_HEADING}\n".encode()
    write, collect, show, install, repeat = (
        getattr(libc, name) for name in ("write", "backtrace", "backtrace_symbols_fd", "signal", "raise")
    )
    collect(addresses, 1)  # the first call loads a library, which a signal handler must not do

    def report(number: int) -> None:
        install(number, None)
        write(2, heading, ctypes.c_size_t(len(heading)))
        show(addresses, collect(addresses, _DEPTH), 2)
        repeat(number)

    _handlers.append(ctypes.CFUNCTYPE(None, ctypes.c_int)(report))
    faulthandler.disable()
    for name in FAULTS:
        install(int(signal.Signals[name]), _handlers[-1])
    faulthandler.enable()  # it hands each signal on to the handler that it found
    _enlarge_signal_stack(libc)


def _enlarge_signal_stack(libc: ctypes.CDLL) -> None:
    """faulthandler's is too small to run Python on."""

    class Stack(ctypes.Structure):
        _fields_ = (("start", ctypes.c_void_p), ("flags", ctypes.c_int), ("size", ctypes.c_size_t))

    _handlers.append(memory := ctypes.create_string_buffer(_STACK_BYTES))
    libc.sigaltstack(ctypes.byref(Stack(ctypes.addressof(memory), 0, _STACK_BYTES)), None)


def fatal_signal(log: str) -> int:
    """The first fault that Python reported in a log, or 0."""
    match = _FATAL.search(log)
    return int(getattr(signal, _SIGNALS[match[1]], 0)) if match else 0


def split(log: str) -> tuple[str, str, list[Frame]]:
    """A crashed child's log as its own output, the Python stack and the native stack."""
    rest, _, stack = log.partition(_HEADING)
    own, *python = re.split(r"(?=Fatal Python error|Windows fatal exception)", rest, maxsplit=1)
    frames = [Frame(PurePosixPath(path).name, place) for path, place in _LIBC_FRAME.findall(stack)]
    # The handler's own frames end at the C library's return from a signal, which shows once for each delivery.
    handled = next((frame for frame in frames if _SYSTEM.match(frame.library)), None)
    start = max((index + 1 for index, frame in enumerate(frames) if frame == handled), default=len(frames))
    text = "".join(python).split("\nExtension modules:")[0].strip()
    return own, text, frames[start:]


def from_gdb(text: str) -> list[Frame]:
    """The frames in the output of `backtrace` and `info proc mappings`."""
    spans = [(int(start, 16), int(end, 16), path) for start, end, path in _GDB_MAPPING.findall(text)]
    frames = []
    for address, place, named in _GDB_FRAME.findall(text):
        path = named or next((path for start, end, path in spans if address and start <= int(address, 16) < end), "")
        frames.append(Frame(PurePosixPath(path).name, "" if place.startswith("??") else place.replace(" (...)", "")))
    return frames


def culprit(frames: Sequence[Frame]) -> str:
    """The innermost library that is not the C or C++ runtime."""
    named = [frame.library for frame in frames if frame.library]
    return next((name for name in named if not _BYSTANDERS.match(name)), named[0] if named else "")


def kernel_log() -> list[str]:
    """Empty where it may not be read, as in most containers."""
    with contextlib.suppress(OSError, subprocess.TimeoutExpired):
        if program := shutil.which("dmesg"):
            done = subprocess.run([program], capture_output=True, timeout=5, check=False, stdin=subprocess.DEVNULL)
            return done.stdout.decode(errors="replace").splitlines()
    return []


def from_kernel(lines: Sequence[str], pid: int) -> tuple[str, str]:
    """The kernel's last line on the death of this process, and the library that it names."""
    about = re.compile(rf"\[{pid}\]:? (segfault|trap|general protection)|Killed process {pid}\b")
    line = next((line.strip() for line in reversed(lines) if about.search(line)), "")
    match = re.search(r" in ([^\[]+)\[", line)
    return line, match[1] if match else ""


def memory_kills() -> int:
    """How many processes the out-of-memory killer has ended: in this control group if that is told, else anywhere."""
    places = [Path("/sys/fs/cgroup/memory/memory.oom_control"), Path("/proc/vmstat")]
    with contextlib.suppress(OSError):
        if group := re.search(r"^0::/(.*)$", Path("/proc/self/cgroup").read_text(), re.MULTILINE):
            places.insert(0, Path("/sys/fs/cgroup", group[1], "memory.events"))
    for path in places:
        with contextlib.suppress(OSError):
            if match := re.search(r"^oom_kill (\d+)$", path.read_text(), re.MULTILINE):
                return int(match[1])
    return 0
