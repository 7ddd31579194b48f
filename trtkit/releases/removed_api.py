"""Names that were removed from TensorRT's API, and their replacements."""

from __future__ import annotations

import re

# Keys are in lower case without underscores, so that one serves the Python and the C++ spelling.
_REPLACEMENTS = {
    "maxworkspacesize": "config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, size_in_bytes)",
    "buildcudaengine buildengine buildenginewithconfig": "builder.build_serialized_network(network, config)",
    "maxbatchsize": "a dynamic batch axis with an optimisation profile",
    "fp16mode int8mode": "config.set_flag up to TensorRT 10, and a converted model from 11",
    "fp16 kfp16 bf16 platformhasfastfp16": "a model converted to that type, as trtkit.build(precision='fp16') makes",
    "int8 kint8 int8calibrator iint8entropycalibrator2 iint8minmaxcalibrator iint8calibrator platformhasfastint8": (
        "a model with QuantizeLinear and DequantizeLinear nodes"
    ),
    "explicitbatch kexplicitbatch": "builder.create_network(0)",
    "numbindings nbbindings": "engine.num_io_tensors",
    "bindingname": "engine.get_tensor_name(index)",
    "bindingindex": "the tensor's name",
    "bindingshape bindingdimensions": "get_tensor_shape(name), or context.set_input_shape(name, shape)",
    "bindingdtype bindingdatatype": "engine.get_tensor_dtype(name)",
    "bindingisinput": "engine.get_tensor_mode(name) == trt.TensorIOMode.INPUT",
    "profileshape profiledimensions": "engine.get_tensor_profile_shape(name, profile)",
    "executeasync executeasyncv2 enqueue enqueuev2": (
        "context.set_tensor_address for every tensor, then execute_async_v3 (enqueueV3 in C++)"
    ),
    "destroy": "delete, or a std::unique_ptr",
    "devicememorysize": "engine.device_memory_size_v2",
    "plugincreatorlist": "registry.all_creators",
    "addfullyconnected": "network.add_matrix_multiply",
    "addconvolution addpooling adddeconvolution": "the method of the same name that ends in _nd (Nd in C++)",
    "uffparser caffeparser": "an ONNX model and trt.OnnxParser",
}


_BY_NAME = {name: text for names, text in _REPLACEMENTS.items() for name in names.split()}


def replacement(name: str) -> str:
    key = name.lower().replace("_", "")
    text = _BY_NAME.get(key) or _BY_NAME.get(re.sub(r"^[gs]et", "", key))
    return f"in place of `{name}` use {text}" if text else ""
