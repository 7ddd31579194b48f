"""Tables of TensorRT, CUDA and trtexec releases, and of GPUs. Needs only the standard library."""
