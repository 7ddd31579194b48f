"""Start an external program so that it writes no core dump and dies with its parent.

`preexec_fn` would run Python in a fork, which frees the other threads' objects there: PyAV's then wait for ever for
threads that the fork lacks. So a fresh interpreter runs this file, and replaces itself with the program.
"""

from __future__ import annotations

import os
import signal
import sys

_PR_SET_PDEATHSIG = 1


def tie_to_parent() -> None:
    """Call this in the child. Not for Windows."""
    import ctypes
    import resource

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def main(pipe: str, parent: str, locale: str, *command: str) -> None:
    """If the program cannot start, its errno goes to the descriptor `pipe`. `locale` is the program's LC_CTYPE."""
    tie_to_parent()
    if os.getppid() != int(parent):  # it died before that took effect
        return
    # Undo what the interpreter's start changed.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.environ.pop("LC_CTYPE", None)
    os.environ.update({"LC_CTYPE": locale} if locale else {})
    os.set_inheritable(int(pipe), False)
    try:
        os.execvp(command[0], command)
    except (OSError, ValueError) as problem:
        import errno

        os.write(int(pipe), str(getattr(problem, "errno", errno.ENOENT)).encode())


if __name__ == "__main__":
    main(*sys.argv[1:])
