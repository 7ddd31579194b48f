"""The builder's timing cache: load it, detect when TensorRT rejects it, and save the updated one."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from trtkit.engine.api import TensorRT
from trtkit.findings import Finding, warning

_CACHE_MESSAGE = re.compile(r"timing ?cache|myelinCache|deserializeFromBuffer", re.IGNORECASE)


class TimingCache:
    def __init__(self, trt: TensorRT, config: Any, path: Path) -> None:
        self._config, self._path = config, path
        self._rejection: list[str] = []
        stored = path.read_bytes() if path.exists() else b""
        trt.take_messages()
        self._cache = config.create_timing_cache(stored)
        accepted = self._cache is not None and config.set_timing_cache(self._cache, ignore_mismatch=False)
        # 8.5 logs an error for a cache that it cannot read, and then reports success.
        messages = [line for line in trt.take_messages() if "deprecated" not in line.lower()]
        if stored and (messages or not accepted):
            self._rejection = messages or ["TensorRT gave no reason"]
            self._cache = config.create_timing_cache(b"")
            config.set_timing_cache(self._cache, ignore_mismatch=False)

    def finish(self, build_messages: list[str], target: Path) -> list[Finding]:
        """Write the updated cache to `target`, unless the stored one was rejected: it may be an unrelated file."""
        rejection = self._rejection or [line for line in build_messages if _CACHE_MESSAGE.search(line)]
        if not rejection:
            if (cache := self._config.get_timing_cache()) is not None:
                target.write_bytes(cache.serialize())
            return []
        return [
            warning(
                "timing-cache-rejected",
                f"TensorRT rejected the timing cache `{self._path.name}`, and built without it",
                where=str(self._path),
                evidence="\n".join(rejection[:3]),
                help="the file was left as it is; delete it, or name one for each GPU and TensorRT version",
            )
        ]
