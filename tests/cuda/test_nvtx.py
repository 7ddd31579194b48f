import importlib.metadata
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.helpers import ROOT
from trtkit.cuda import nvtx

# A tool as NVTX attaches it. Export table 1 leads to the function tables, where module 1 has push at 9 and pop at 11.
TOOL = r"""
#include <stddef.h>
#include <stdio.h>
struct Callbacks { size_t size; int (*table)(int module, void**** slots, unsigned* count); };
static int push(const char* name) { return printf("push %s\n", name); }
static int pop(void) { return printf("pop\n"); }
int InitializeInjectionNvtx2(const void* (*exported)(unsigned)) {
    void*** slots;
    unsigned count;
    ((const struct Callbacks*)exported(1))->table(1, &slots, &count);
    *slots[9] = (void*)push;
    *slots[11] = (void*)pop;
    return 1;
}
"""
PROGRAM = """
import contextlib
from trtkit.cuda import nvtx
with nvtx.span("outer"), contextlib.suppress(KeyError), nvtx.span("inner é"):
    raise KeyError
"""


def test_without_a_profiler_a_span_is_one_shared_object():
    assert nvtx.span("a") is nvtx.span("b")


def test_an_attached_tool_hears_nested_spans(tmp_path):
    wheels = any(item.name.startswith("nvidia-nvtx") for item in importlib.metadata.distributions())
    toolkit = Path(os.environ.get("CUDA_PATH") or os.environ.get("CUDA_HOME") or "/usr/local/cuda")
    if not shutil.which("cc") or not (wheels or any(toolkit.glob("lib*/libnv[tT]*.so.1"))):
        pytest.skip("needs a C compiler and NVTX")
    tool = tmp_path / "tool.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-xc", "-", "-o", tool], input=TOOL, text=True, check=True)
    environment = os.environ | {"NVTX_INJECTION64_PATH": str(tool)}
    heard = subprocess.check_output([sys.executable, "-c", PROGRAM], env=environment, cwd=ROOT, encoding="utf-8")
    assert heard.splitlines() == ["push outer", "push inner é", "pop", "pop"]
