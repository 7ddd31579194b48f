"""The child process in which `lint` reads a model and judges it from the tables."""

from __future__ import annotations

import contextlib

from trtkit.graph import initializers, traversal
from trtkit.graph import source as sources
from trtkit.isolation.job import stage
from trtkit.linter.repairs import with_repairs
from trtkit.linter.table_check import check
from trtkit.releases.targets import Target


def job(model: str, name: str, release: list[int] | None, infer: bool, external: bool) -> list[dict[str, str]]:
    """`external` allows reading from the model's weight files."""
    stage("read")
    source = sources.read(model)
    if external:
        _load_small_tensors(source)
    target = Target(name, (release[0], release[1]) if release else None)
    findings = check(source.proto, target, infer=infer)
    if infer:
        stage("shape inference")
        with contextlib.suppress(Exception):  # a rewrite that cannot handle this model is no repair for it
            findings = with_repairs(findings, source.proto, target)
    return [finding.to_dict() for finding in findings]


def _load_small_tensors(source: sources.Source) -> None:
    """Shapes and axes may be stored outside the model too."""
    assert source.path
    for tensor in traversal.all_tensors(source.proto):
        if initializers.is_external(tensor) and 0 < (size := initializers.byte_size(tensor)) <= initializers.SMALL:
            entries = {entry.key: entry.value for entry in tensor.external_data}
            with (source.path.parent / entries["location"]).open("rb") as file:
                file.seek(int(entries.get("offset", 0)))
                tensor.raw_data = file.read(size)
            tensor.ClearField("data_location")
