"""Time the bundled UNet on a 1080p frame: processing alone, and end to end on each backend with its GPU memory.

python -m benchmarks.segmentation FP32_ENGINE FP16_ENGINE

The engines take 1088 x 1920. Needs OpenCV, pycuda and CUDA torch, and a GPU that nothing else is using.
"""

from __future__ import annotations

import argparse
import contextlib
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import cv2
import numpy as np

import trtkit
from benchmarks.clock import side_by_side
from trtkit import examples
from trtkit.cuda import driver
from trtkit.cuda.memory import Buffer
from trtkit.cuda.streams import Stream
from trtkit.findings.terminal import table
from trtkit.vision.gpu_preprocess import Window, upload
from trtkit.vision.images import as_frame
from trtkit.vision.preprocess import Scaling
from trtkit.vision.segment.gpu import Painter
from trtkit.vision.segment.overlay import PALETTE
from trtkit.vision.segment.tiles import SizeRange, cover

SIZE, PADDED = (1080, 1920), (1088, 1920)
TARGET = 10
FRAME = np.ascontiguousarray(np.tile(examples.nuclei()[0], (3, 4, 1))[: SIZE[0], : SIZE[1]])
COLOUR = np.full_like(FRAME, PALETTE[1])

Painted = tuple[np.ndarray, np.ndarray]


def before(image: np.ndarray) -> np.ndarray:
    padded = cv2.copyMakeBorder(image, 0, PADDED[0] - SIZE[0], 0, 0, cv2.BORDER_REPLICATE)
    tensor = np.ascontiguousarray(cv2.cvtColor(padded, cv2.COLOR_BGR2RGB).transpose(2, 0, 1)[None], np.float32)
    tensor /= 255
    return tensor


def after(image: np.ndarray, logits: np.ndarray) -> Painted:
    mask = (logits[0, 0, : SIZE[0]] > 0).view(np.uint8)
    return mask, cv2.copyTo(cv2.addWeighted(image, 0.5, COLOUR, 0.5, 0), mask, image.copy())


def processing(logits: np.ndarray) -> dict[str, float]:
    """Everything but the engine, whose output already lies on the GPU."""
    import pycuda.autoprimaryctx  # noqa: F401
    import pycuda.driver as cuda

    scores, tensor = trtkit.DeviceArray.from_numpy(logits), trtkit.DeviceArray.empty((1, 3, *PADDED), np.float32)
    going, coming = (cuda.pagelocked_empty(array.shape, np.float32) for array in (tensor, scores))

    def textbook() -> Painted:
        going[...] = before(FRAME)
        cuda.memcpy_htod(tensor.pointer, going)
        cuda.memcpy_dtoh(coming, scores.pointer)
        return after(FRAME, coming)

    with driver.context(0) as context:
        stream, staging, (tile,) = Stream(context), Buffer(context), cover(SIZE, (SizeRange(PADDED, PADDED),), 16, 0)
        window, painter = Window(stream, tensor.dtype, Scaling.of(0, 1, 3)), Painter(stream, scores.dtype, 1, 128)
        results = trtkit.pinned_empty(SIZE), trtkit.pinned_empty(FRAME.shape)
        places = [trtkit.DeviceArray.empty(array.shape, np.uint8) for array in results]

        def fused() -> Painted:
            pixels = upload(stream, staging, as_frame(FRAME), copy=False)
            window.enqueue(tensor.pointer, PADDED, pixels, tile.spot)
            painter.enqueue(scores.pointer, tile, 0, pixels, places[0].pointer, places[1].pointer)
            for array, place in zip(results, places, strict=True):
                stream.download(array.ctypes.data, place.pointer, array.nbytes)
            stream.synchronize()
            return results

        for ours, theirs, slack in zip(fused(), textbook(), (0, 1), strict=True):
            np.testing.assert_allclose(ours, theirs.astype(np.int16), atol=slack)
        return side_by_side({"OpenCV and NumPy": textbook, "fused kernels": fused}, runs=90)


def used_mebibytes() -> float:
    with driver.context(0) as context:
        free, total = driver.check(context.api.cuMemGetInfo())
    return float(total - free) / 2**20


@contextlib.contextmanager
def backend(name: str) -> Iterator[Callable[[], object]]:
    """A call from the BGR frame to its mask and overlay."""
    if name.startswith("torch"):
        import torch

        from trtkit.examples.unet import trained

        kind = torch.float16 if name == "torch-fp16" else torch.float32
        model = trained().to("cuda", kind)
        with torch.inference_mode():
            yield lambda: after(FRAME, model(torch.from_numpy(before(FRAME)).cuda().to(kind)).float().cpu().numpy())
    elif name == "onnx":
        with trtkit.load(examples.unet_model()) as runner:
            yield lambda: after(FRAME, runner.run(before(FRAME))["logits"])
    else:
        with trtkit.Segmenter(name) as segmenter:
            yield lambda: segmenter(FRAME)


def end_to_end(name: str) -> None:
    """Print the median milliseconds, and the GPU memory beyond the CUDA context's own."""
    idle = used_mebibytes()
    with backend(name) as call:
        milliseconds = side_by_side({"": call}, runs=10 if name == "onnx" else 60, rounds=1)[""]
        print(f"{milliseconds:.2f} {used_mebibytes() - idle:.0f}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engines", nargs=2, type=Path, metavar="ENGINE")
    fp32, fp16 = parser.parse_args().engines
    backends = {
        "PyTorch FP32, OpenCV and NumPy": "torch-fp32",
        "PyTorch FP16, OpenCV and NumPy": "torch-fp16",
        "ONNX Runtime on the CPU, OpenCV and NumPy": "onnx",
        "Segmenter, TensorRT FP32": fp32,
        "Segmenter, TensorRT FP16": fp16,
    }
    rows, code = [], "import sys; from benchmarks.segmentation import end_to_end; end_to_end(sys.argv[1])"
    for title, name in backends.items():  # a process each, so that none inherits another's memory
        done = subprocess.run([sys.executable, "-c", code, str(name)], stdout=subprocess.PIPE, text=True)
        rows.append((title, *(("failed", "") if done.returncode else done.stdout.split()[-2:])))
    print(table(("frame to mask and overlay", "ms", "GPU MiB"), rows), end="\n\n", flush=True)

    with trtkit.load(fp16) as runner:
        tensor = before(FRAME)
        alone = trtkit.benchmark(runner, tensor, transfers=False, runs=100).median_ms
        times = processing(runner.run(tensor)["logits"])
        print(f"{runner.backend}; the FP16 engine alone takes {alone:.3f} ms")
    ratio = times["OpenCV and NumPy"] / times["fused kernels"]
    print(table(("processing, with copies", "ms"), [(name, f"{ms:.3f}") for name, ms in times.items()]))
    print(f"ratio {ratio:.1f}, target >= {TARGET}: {'met' if ratio >= TARGET else 'MISSED'}")
    return ratio < TARGET


if __name__ == "__main__":
    sys.exit(main())
