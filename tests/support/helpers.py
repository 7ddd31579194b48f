import contextlib
import json
import subprocess
import sys
from pathlib import Path

import pytest

from trtkit import TrtkitError
from trtkit.cli import main

ROOT = Path(__file__).parents[2]
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"a" * 64 + b"\nsize 7434765\n"


@contextlib.contextmanager
def fails(code, *fragments):
    """The block must raise with `code` first, and its text must hold each fragment."""
    with pytest.raises(TrtkitError) as caught:
        yield caught
    assert caught.value.code == code, str(caught.value)
    for fragment in fragments:
        assert fragment in str(caught.value)


def command(*words, **options):
    return subprocess.run([sys.executable, "-m", "trtkit", *map(str, words)], capture_output=True, text=True, **options)


def command_json(*words, **options):
    done = command(*words, "--json", **options)
    return done.returncode, json.loads(done.stdout)


def prefixed(content, **metadata):
    text = json.dumps(metadata).encode()
    return len(text).to_bytes(4, "little") + text + content


def contents(folder):
    """Every file below `folder`, with its bytes."""
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def called(capsys, *words):
    """Like `command_json`, but in this process, which is quicker."""
    status = main([str(words[0]), "--json", *map(str, words[1:])])
    return status, json.loads(capsys.readouterr().out)


def codes(data):
    return [finding["code"] for finding in data["findings"]]
