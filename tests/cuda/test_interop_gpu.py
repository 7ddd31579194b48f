"""trtkit in one process with other CUDA libraries. Each case is a program of its own, and must also exit cleanly."""

import importlib.util
import subprocess
import sys

import pytest

from tests.support.helpers import ROOT

pytestmark = pytest.mark.gpu

START = """
import sys, numpy as np, trtkit
from trtkit.examples import mnist_digits
x = mnist_digits()[0][:4]
runner = trtkit.load(sys.argv[1])
expected = runner.run(x)["logits"]
"""

PYCUDA = """
import pycuda.driver as cuda, pycuda.gpuarray as gpuarray
before = cuda.Context.get_current().handle
given, target = gpuarray.to_gpu(x), gpuarray.empty((4, 10), np.float32)
for _ in range(5):
    assert (runner.run(given)["logits"] == expected).all()
    runner.run(given, out={"logits": target})
assert (target.get() == expected).all() and cuda.Context.get_current().handle == before
"""

TORCH = """
import torch
given = torch.zeros(4, 1, 28, 28, device="cuda")
source = torch.from_numpy(x).cuda()
for stream in (torch.cuda.current_stream(), torch.cuda.Stream()):
    given.zero_()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        torch.cuda._sleep(50_000_000)  # the runner has to wait for the copy behind this
        given.copy_(source)
        made = runner.run(given.requires_grad_(), device=True)["logits"]
    given.requires_grad_(False)
    shared = torch.as_tensor(made, device="cuda")
    assert shared.data_ptr() == made.pointer and (shared.cpu().numpy() == expected).all()
assert (runner.run(given.mT.contiguous().mT)["logits"] == expected).all()
assert (runner.run(torch.from_numpy(x))["logits"] == expected).all()
"""


@pytest.mark.parametrize(
    ("library", "program"),
    [
        ("pycuda", "import pycuda.autoinit" + START + PYCUDA),
        ("pycuda", START + "import pycuda.autoprimaryctx" + PYCUDA),
        ("torch", START + TORCH),
        ("torch", "import torch; torch.ones(1).cuda(); import pycuda.autoprimaryctx" + START + TORCH + PYCUDA),
    ],
    ids=["pycuda's own context", "pycuda on the primary context", "torch", "torch and pycuda"],
)
def test_beside(library, program, engines):
    if not importlib.util.find_spec(library):
        pytest.skip(f"needs {library}")
    done = subprocess.run(
        [sys.executable, "-c", program, engines("mnist").path], capture_output=True, text=True, cwd=ROOT
    )
    assert done.returncode == 0, done.stderr
