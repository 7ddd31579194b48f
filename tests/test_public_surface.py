"""What programs rely on is listed in public-surface.txt. Lines may be added to it, and never changed or removed.

`python -m tests.test_public_surface` adds the new ones.
"""

import inspect
import tempfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.support.helpers import ROOT, command_json
from trtkit import examples
from trtkit.cli import reference
from trtkit.examples import scenes
from trtkit.findings import catalogue

pytest.importorskip("torch")  # the bundled models' torch modules are public too
PINNED = Path(__file__).with_name("public-surface.txt")


def callable_lines(name, function):
    yield name
    for place, item in enumerate(reference.signature(function).parameters.values()):
        by_place = item.kind in (item.POSITIONAL_ONLY, item.POSITIONAL_OR_KEYWORD)
        yield f"{name}({item.name})" + (f" at {place}" if by_place else "")
        if item.default is not item.empty:
            yield f"{name}({item.name}) is optional"


def surface():
    for name, value in reference.names():
        if not callable(value):
            yield name
            continue
        if not inspect.isclass(value):
            yield from callable_lines(name, value)
            continue
        yield from callable_lines(name, value.__init__) if "Args:" in (value.__doc__ or "") else [name]
        for member, method in reference.members(value).items():
            yield from callable_lines(f"{name}.{member}", method) if callable(method) else [f"{name}.{member}"]
    for command in reference.commands():
        for action in reference.arguments(command):
            for word in action.option_strings or [action.dest.upper()]:
                yield f"{command.prog} {word}"
                yield from (f"{command.prog} {word} {choice}" for choice in action.choices or ())
    yield from (f"code {code}" for code in catalogue.entries())


def keys(prefix, value):
    """Dictionaries inside dictionaries are left out, since their keys can be the user's own names."""
    for key, inner in value.items():
        yield f"{prefix}{key}"
        if isinstance(inner, list) and inner and isinstance(inner[0], dict):
            yield from keys(f"{prefix}{key}[].", inner[0])


def json_keys(folder):
    """Needs TensorRT-RTX."""
    mnist, photo = examples.mnist_model(), folder / "scene.png"
    Image.fromarray(scenes.digit_scenes(1)[0][0][..., ::-1]).save(photo)
    np.save(folder / "blank.npy", np.zeros((1, 3, 64, 64), np.float32))
    for name, words in {
        "benchmark": [mnist, "--runs", 5],
        "build": [mnist, "-o", "m.engine", "--shapes", "image:1x1x28x28"],
        "check input": [photo, "blank.npy"],
        "classify": [mnist, photo],
        "compare": [mnist, mnist],
        "course": [],
        "deploy": [],
        "detect": [scenes.digit_yolo(), photo],
        "doctor": ["--gpu", "RTX 5070", "--cuda", "12.4"],
        "explain": ["shape-out-of-profile"],
        "fix": [mnist, "-o", "fixed.onnx", "--batch", 2, "--no-simplify"],
        "inspect": ["m.engine"],
        "lint": [mnist, "--target", "8.5"],
        "profile": [mnist, "--runs", 2],
        "segment": [examples.unet_model(), photo],
        "ship triton": ["m.engine", "-o", "triton"],
        "triage": [mnist, "--attempts", 1],
    }.items():
        status, printed = command_json(*name.split(), *words, cwd=folder)
        assert status in (0, 1), printed
        yield from keys(f"json {name}: ", printed)


def pinned():
    return set(PINNED.read_text(encoding="utf-8").splitlines())


def test_nothing_public_has_gone():
    assert sorted(line for line in pinned() - set(surface()) if not line.startswith("json ")) == []


@pytest.mark.rtx
def test_no_json_key_has_gone(tmp_path):
    assert sorted(line for line in pinned() - set(json_keys(tmp_path)) if line.startswith("json ")) == []


def test_everything_public_is_pinned():
    assert sorted(set(surface()) - pinned()) == [], "run python -m tests.test_public_surface"


def test_the_reference_is_current():
    assert (ROOT / "docs" / "reference" / "api.md").read_text(encoding="utf-8") == reference.manual()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        lines = {
            *pinned(),
            *surface(),
            *(key for key in json_keys(Path(name)) if "findings[]" not in key or "explain" in key),
        }
    PINNED.write_text("\n".join(sorted(lines)) + "\n", encoding="utf-8")
