"""Images in; boxes, masks or classes out. Each step has a CUDA kernel for engines, and a NumPy reference."""

# The task registry: each name is a package here, whose `task.py` defines `TASK`. A model is for the first task that
# recognises it. The names are here so that the command line can list them without importing NumPy.
TASK_NAMES = ("segment", "classify", "detect")
DECODERS = ("auto", "cpu", "gpu")
