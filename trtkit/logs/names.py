"""Facts about particular names that turn up in logs."""

from __future__ import annotations

import re

_ONNX_OPERATORS = """
    Abs Acos Acosh Adagrad Adam Add AffineGrid And ArgMax ArgMin ArrayFeatureExtractor Asin Asinh Atan Atanh
    Attention AveragePool BatchNormalization Bernoulli Binarizer BitCast BitShift BitwiseAnd BitwiseNot BitwiseOr
    BitwiseXor BlackmanWindow Cast CastLike CastMap CategoryMapper CausalConvWithState Ceil Celu CenterCropPad Clip
    Col2Im Compress Concat ConcatFromSequence Constant ConstantOfShape Conv ConvInteger ConvTranspose Cos Cosh
    CumProd CumSum DFT DeformConv DepthToSpace DequantizeLinear DequantizePacked Det DictVectorizer Div Dropout
    DynamicQuantizeLinear Einsum Elu Equal Erf Exp Expand Expm1 EyeLike FeatureVectorizer Flatten FlexAttention
    Floor GRU Gather GatherElements GatherND GeGLU Gelu Gemm GlobalAveragePool GlobalLpPool GlobalMaxPool Gradient
    Greater GreaterOrEqual GridSample GroupNormalization GroupedMatMul HammingWindow HannWindow HardSigmoid
    HardSwish Hardmax Identity If ImageDecoder Imputer InstanceNormalization IsInf IsNaN LRN LSTM LabelEncoder
    LayerNormalization LeakyRelu Less LessOrEqual LinearAttention LinearClassifier LinearRegressor Log Log1p
    LogCumSumExp LogSoftmax Loop LpNormalization LpPool MatMul MatMulInteger Max MaxPool MaxRoiPool MaxUnpool Mean
    MeanVarianceNormalization MelWeightMatrix Min Mish Mod Momentum Mul Multinomial Neg NegativeLogLikelihoodLoss
    NonMaxSuppression NonZero Normalizer Not OneHot OneHotEncoder Optional OptionalGetElement OptionalHasElement Or
    PRelu Pack Pad Pow QLinearConv QLinearMatMul QuantizeLinear RMSNormalization RNN RandomNormal RandomNormalLike
    RandomUniform RandomUniformLike Range Reciprocal ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax
    ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare RegexFullMatch Relu Reshape Resize ReverseSequence
    RoiAlign RotaryEmbedding Round STFT SVMClassifier SVMRegressor Scaler Scan Scatter ScatterElements ScatterND
    Selu SequenceAt SequenceConstruct SequenceEmpty SequenceErase SequenceInsert SequenceLength SequenceMap Shape
    Shrink Sigmoid Sign Sin Sinh Size Slice Softmax SoftmaxCrossEntropyLoss Softplus Softsign SpaceToDepth Split
    SplitToSequence Sqrt Squeeze StringConcat StringNormalizer StringSplit Sub Sum SwiGLU Swish Tan Tanh
    TensorScatter TfIdfVectorizer ThresholdedRelu Tile TopK Transpose TreeEnsemble TreeEnsembleClassifier
    TreeEnsembleRegressor Trilu Unique Unpack Unsqueeze Upsample Where Xor ZipMap
"""
# What exporters and ONNX Runtime's optimisers leave in a graph: nobody ships a plugin for these.
_LEFTOVERS = re.compile(
    r"ATen|PythonOp|[a-z\d]+(?:_[a-z\d]+)+|Inverse|Tensor(?:List|Array).*|(?:Fused|QLinear|Dynamic|Stateful|Resize|Sparse).*|.*(?:V\d|Integer)"
    r"|(?:Bias|Fast|Quick)Gelu|(?:Skip|Embed|Simplified).*Normalization|(?:MultiHead|GroupQuery|Q)Attention|MatMulNBits"
    r"|(?:aten|prim|com\.microsoft)\W.*|ImageScaler|Affine|Crop|CropAndResize|Merge|Switch|Enter|Exit|Assert|I?RFFT.*"
)
_PLUGIN_LIKE = re.compile(r"TRT|Plugin|MMCV|DCN|Yolo", re.IGNORECASE)

NODE_CODES = (
    *("unsupported-op", "unsupported-dtype", "plugin-missing", "parse-failed", "build-failed"),
    *("shape-mismatch", "workspace-too-small"),
)
OPERATOR_ADVICE = {
    "LayerNormalization": "export at opset 16 or lower, which writes it as simpler operators; or use TensorRT 8.6+",
    "GridSample": "use TensorRT 8.5 or later, with 4-D input",
    "NonZero": "use mainline TensorRT 8.5 or later, or replace the boolean indexing by a mask of fixed size",
    "NonMaxSuppression": "use TensorRT 8.5 or later, or export without NMS and do it after the engine",
    "ScatterND": "use TensorRT 8.2 or later, or replace the in-place slice assignment by a concatenation",
    "ATen": "export with the default operator_export_type: the ATen fallback writes nodes that only PyTorch runs",
}
RELEASES_FOR = {
    **dict.fromkeys(("3.5", "3.7", "5.0", "5.2"), "use TensorRT 8.5.3, the last release for this GPU"),
    **dict.fromkeys(("6.0", "6.1"), "use TensorRT 8.6, the last release for this GPU: `pip install tensorrt==8.6.1`"),
    "7.0": "use TensorRT 10.4 or earlier: `pip install 'tensorrt-cu12<10.5'`",
    **dict.fromkeys(("8.9", "9.0"), "use mainline TensorRT 8.5.1 or later"),
    **dict.fromkeys(("10.0", "12.0"), "use TensorRT 10.8 or later: `pip install 'tensorrt-cu12>=10.8'`"),
    **dict.fromkeys(("10.3", "12.1"), "use TensorRT 10.14.1 or later"),
    "11.0": "use TensorRT 10.13.2 or later, from JetPack",
}
LIBRARY_ADVICE = {
    "zlibwapi": "cuDNN 8 needs zlibwapi.dll: put a trusted 64-bit copy in a folder on PATH",
    "libnvinfer_builder_resource": "keep this file beside libnvinfer, and put that folder on LD_LIBRARY_PATH",
    "cudnn": "install the major version of cuDNN that the file name gives (TensorRT 8 needs cuDNN 8, not 9), "
    "and put its folder on LD_LIBRARY_PATH or, on Windows, PATH",
}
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


def is_plugin(operator: str) -> bool:
    """Whether this name stands for a plugin that somebody wrote, and not for an operator that TensorRT lacks."""
    if operator in _ONNX_OPERATORS.split():
        return False
    return bool(_PLUGIN_LIKE.search(operator)) or not _LEFTOVERS.fullmatch(operator)


def replacement(name: str) -> str:
    key = name.lower().replace("_", "")
    text = _BY_NAME.get(key) or _BY_NAME.get(re.sub(r"^[gs]et", "", key))
    return f"in place of `{name}` use {text}" if text else ""
