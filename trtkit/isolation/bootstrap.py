"""The entry script of a child process. It loads trtkit by path, so the interpreter need not have it installed."""

import importlib.util
import json
import os
import sys
from pathlib import Path


def main() -> None:
    if sys.version_info < (3, 10):  # noqa: UP036 (this file is run by whatever interpreter the user names)
        sys.exit("trtkit needs Python 3.10 or later; this interpreter is " + sys.version.split()[0])
    here = Path(__file__).resolve().parent
    folder = Path(sys.argv[1])
    request = json.loads((folder / "request.json").read_text(encoding="utf-8"))
    # Another interpreter gets only trtkit itself: its parent folder may contain packages built for a different one.
    sys.path[:] = request["path"] or [entry for entry in sys.path if Path(entry).resolve() != here]
    spec = importlib.util.spec_from_file_location("trtkit", here.parent / "__init__.py")
    assert spec and spec.loader
    sys.modules["trtkit"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["trtkit"])

    from trtkit.isolation.job import serve

    serve(request, folder / "events.jsonl")
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(0)  # the result has been sent, and native destructors can still crash or hang


if __name__ == "__main__":
    main()
