import os
import shutil
import subprocess
import sys

import pytest

from tests.support.helpers import ROOT
from trtkit.cuda import nvtx

# A tool as NVTX attaches it. Export table 1 leads to the function tables, where module 5 has the domain functions.
TOOL = r"""
#include <stddef.h>
#include <stdio.h>
#include <string.h>
struct Callbacks { size_t size; int (*table)(int module, void**** slots, unsigned* count); };
struct Attributes { char other[40]; const char* message; };
static int push(void* domain, const struct Attributes* range) { return printf("push %s\n", range->message); }
static int pop(void* domain) { return printf("pop\n"); }
static const char* keep(void* domain, const char* text) { return strdup(text); }
static const char* create(const char* name) { return "domain"; }
int InitializeInjectionNvtx2(const void* (*exported)(unsigned)) {
    void*** slots;
    unsigned count;
    ((const struct Callbacks*)exported(1))->table(5, &slots, &count);
    *slots[4] = (void*)push;
    *slots[5] = (void*)pop;
    *slots[10] = (void*)keep;
    *slots[12] = (void*)create;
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
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    pytest.importorskip("nvtx")
    tool = tmp_path / "tool.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-xc", "-", "-o", tool], input=TOOL, text=True, check=True)
    environment = os.environ | {"NVTX_INJECTION64_PATH": str(tool)}
    heard = subprocess.check_output([sys.executable, "-c", PROGRAM], env=environment, cwd=ROOT, encoding="utf-8")
    assert heard.splitlines() == ["push outer", "push inner é", "pop", "pop"]
