"""Exporting a model, and what the parser and the builder refuse in one."""

from trtkit.logs.rule import Role, Rule

_NO_LAYER = "TensorRT has no layer for an operator"
_REPLACE = "export at a lower opset, fold constants, replace the operator, or use a newer TensorRT"
_NO_CREATOR = "a plugin that the model or the engine needs is not registered"
_REGISTER = (
    "load its library first (plugins= in trtkit, --staticPlugins or before 8.6 --plugins in trtexec); for TensorRT's "
    'own, call trt.init_libnvinfer_plugins(logger, "")'
)
_AFTER_PARSING = ("parse-failed", "build-failed", "native-crash", "onnx-invalid")

# Which of each pair applies depends on the operator's name, which may be on another line.
NO_IMPORTER = Rule(Role.CAUSE, "unsupported-op", _NO_LAYER, _REPLACE, r"""
    plugin not found, are the plugin name
    is not a registered function/op
    importfallbackpluginimporter\):
    getplugincreator could not find plugin
    cannot find plugin:
    plugin (\S+ )?was not found in the plugin registry
    plugin creator version \d+ was not found
""")  # fmt: skip
NO_PLUGIN = Rule(Role.CAUSE, "plugin-missing", _NO_CREATOR, _REGISTER, r"""
    cannot deserialize plugin since corresponding iplugincreator
    creator not found in plugin registry
    (could not|cannot|failed to|unable to) (find|get|load) (the )?plugin(?!: )(?!.{0,80}version)
    failed to deserialize plugin library
    engine contains plugin, but no plugin factory
    (could not|cannot|failed to|unable to) (find|get) \S+ plugin creator
    error: plugin not found$
    serialization assertion creator
    pluginv[23]\w*runner\.cpp…(creator|load)
""")  # fmt: skip
NO_IMPORTER_YET = Rule(
    Role.STAGE, "unsupported-op", _NO_LAYER, _REPLACE, r"no (importer|checker) registered for op", _AFTER_PARSING
)
NO_PLUGIN_YET = Rule(Role.STAGE, "plugin-missing", _NO_CREATOR, _REGISTER, "", _AFTER_PARSING)

NO_CONVERTER = Rule(Role.CAUSE, "unsupported-op", _NO_LAYER, _REPLACE, r"encountered known unsupported method")

RULES = (
    NO_CONVERTER,
    NO_IMPORTER,
    NO_PLUGIN,
    NO_IMPORTER_YET,
    Rule(Role.CAUSE, "export-failed", "the exporter cannot write this model at this opset",
         "export at the opset that the message names, update torch and onnx, or replace the operator in the model", r"""
        exporting the operator … (is not supported|to onnx)
        unsupported onnx opset version
        torch\.onnx\.[\w.]*(error|exception)\b(:|$)
        \b(unsupportedoperator|symbolicvalue|onnxexporter|torchexport)error:
        onnx export failed
        export(ing)? (of )?(the )?(model )?to onnx (has )?failed
        (failed|unable) to (export|convert) …to onnx
        (torch2onnx|pytorch2onnx)\W{1,3}with call id: \d+ failed
        failed to (decompose|convert) the (fx graph|exported program)
        torch\.jit\.frontend\.\w+error
        could not export python function call
        converting a tensor to a python …is not supported
        unsupported (onnx )?opset\b(?!.{0,80}tensorrt)
        tried to trace … but it is not part of the active trace
        (received|encountered) an input of unsupported type
        no (previous version|adapter (from|to) version)…(of|for)
        exporting (the operator )?(aten|prim)::
        onnx symbolic (expected|not registered)
        (unknown|unsupported) value kind
        output \d+ … of traced region did not have observable
        torch\._dynamo\.exc\.(unsupported|usererror)
        guardondatadependentsymnode
        constraints violated \(
        unsupported: onnx export of
        onnx export of … (not supported|unsupported)
        failed to export (an onnx attribute|the model)
        couldn't export (python )?operator
        unsupported (in|out)put type: …from operator
        obtain model graph for …❌
        (run decomposition|translate the graph into onnx)…❌
        tracer cannot infer type
        cannot insert a tensor that requires grad as a constant
        no onnx function found for
        only tuples, lists and variables (are )?supported as jit
        cannot insert a tensor that requires grad as a constant
        tracer cannot infer type of
        internal assert failed…\bjit[_/\\]
        torch.csrc.jit…assertion
        not supported by (the )?onnx exporter
        unsupported prim::
        dynamic shape axis should be no more
        number of (in|out)put names provided
        step!=1 is currently not supported
        tensorflow op … is not supported
        of traced region did not have
        cannot be understood by the tracer
    """),
    Rule(Role.SYMPTOM, "export-failed", "the export to ONNX failed",
         "the evidence holds the exporter's message; update torch and onnx, or try another opset",
         r"(?<!tensorrt:\x20)export failure"),
    Rule(Role.CAUSE, "onnx-invalid", "the model's weights are in a separate file, which was not found",
         "keep the data file beside the model, and parse by path (parse_from_file), not from bytes", r"""
        failed to open file: (?!\S*\.(engine|trt|plan|onnx)\b(?!.data))
        should be stored in … but it (doesn't exist|is not)
        (failed to|cannot|could not) (read|load|parse) external (weights|data)
    """),
    Rule(Role.CAUSE, "onnx-invalid", "the model is in a newer ONNX format than its reader knows",
         "update the reader, or set model.ir_version to the one that it supports and save again", r"""
        unsupported model ir version
        official support for domain \S+ is till opset
        ir_version \d* is higher than the checker
        only \*guarantees\* support for models stamped
    """),
    Rule(Role.CAUSE, "onnx-invalid", "the file is not a whole, valid ONNX model",
         "`trtkit inspect FILE` says what it is; download or export it again, and undo edits made by hand", r"""
        failed to parse (the )?onnx model( from file|\."|: \S+\.onnx)
        (is|contains|looks like) (a )?git.lfs (header|pointer)
        model_deserialize_failed
        parsefromcodedstream
        protobuf parsing failed
        invalid_(protobuf|graph)\b(?!.{0,300}(assertion failed: (?!.*(toposort|count\(|registered))|type error))
        error parsing (message|text-format)
        decodeerror: (error parsing|truncated|wrong wire|unexpected end)
        wire format was corrupt
        must be topologically sorted
        failed to sort the model topologically
        graph contains a cycle
        (is not|not an?) output of any previous nodes?
        is not a graph input, initializer, or output
        node input was not registered
        tensors(\(\))?\.count\(
        output name is not unique
        single static assignment
        checker\.validationerror
        ^validationerror: …(opset|ir version|node|attribute|graph|field ')
        bad node spec
        duplicate definition of name
        two nodes with same node name
        does the model file exist and contain a valid onnx
        ^(error:\x20|\[e\]\x20)?failed to parse (the )?onnx model\.?$
        unrecognized attribute:
        has input size \d+ not in range
        (invalid|corrupt(ed)?|malformed) (onnx )?(model|protobuf)\b(?!.{0,40}type error)
        missing opset in the model
        no graph was found in the protobuf
        tensorproto…(should|must)
        (model|modelproto) does not have (an ir_version|a graph)
        this is an invalid model(?!.{0,40}type error)
        (exceeds? (the )?maximum protobuf size|protobuf of 2gb)
        size mismatch when importing initializer
        failed to sort model topologically
        trying to access weights or a null tensor
    """),
    Rule(Role.CAUSE, "implicit-batch", "the network was created in implicit-batch mode, which ONNX cannot use",
         "before TensorRT 10, call create_network(1 << int(trt.NetworkDefinitionCreationFlag.EXPLICIT_BATCH))", r"""
        only supports tensorrt inetworkdefinitions with an explicit batch
        (?<!,\x20)hasimplicitbatchdimension\(\)
        not allowed in implicit batch mode
    """),
    Rule(Role.CAUSE, "unsupported-dtype", "a tensor has an element type that TensorRT, or this layer, does not take",
         "cast it in the model to float32, int32 or bool as the layer needs, and export again", r"""
        (unsupported|invalid) (onnx )?(input |output |weights? )?(data type|dtype|cast|(?<=weights\x20)type)
        convertdtype\(
        found (invalid|unsupported) (input|weight) type
        failed to convert onnx dat[ae] type
        (incompatible|different|mismatched) (input )?(data )?types
        unable to convert onnx weights
        must have (the )?same input types
        requires inputs with type
        requires inputs with activation
        must (have|be of|be) (the same |same )?(data )?type
        (must|should) (not )?be (an? )?(int32|int64|float|bool)
        (does not|doesn't|cannot|can't|only) (supports?|be|have|use|accept)…\b(u?int\d+|bool|double|float\d*)\b
        \b(u?int\d+|bool(ean)?|double|bf16|fp8)\b…(not (supported|allowed)|unsupported|only (supported|allowed))
        (gettype\(\)|type) [!=]= (nvinfer1::)?datatype::k
        has type \w+ but (must|expected)
        type error: type…(is invalid|bound to different types|does not match)
        unsupported_node_datatype
        cannot use precision \w+ for
        element type \(\w+\) differs
        with the given input data type
        input has type \w+ but second input
        (input|output|tensor) type …(not allowed|not supported|is invalid)
        only (float|half|int8|int32)…(is|are) supported
        (must|should) (have|be of) type (float|half|int|bool)
        unexpected (data ?type|dtype)
        mismatched type for tensor
        could not resolve tensorrt datatype
        unexpected input data type
        only activation types allowed
    """),
    Rule(Role.CAUSE, "shape-mismatch", "two shapes that must agree do not",
         "check the input size against the one exported; a Reshape with fixed numbers, or a size that is no multiple "
         "of the stride, breaks other sizes", r"""
        dimensions must be (equal|conformable)
        (violate|violates) shape constraints
        values are not self-consistent
        reshape (would change|changes) volume
        reshap\w+ (failed|of non-empty tensor|dimension of -1|wildcard|placeholder)
        volume mismatch
        applied to shape tensor must have
        condition '[=<>!]+' violated
        out of bounds access
        out of bounds slice
        get_shape_size\(new_shape\) ==
        inherently negative length
        output shape can not be computed
        error code \d+: shape error
        must have (the )?same (dimensions|shape|number of dimensions|rank)
        (dimensions|shapes?|ranks?) (are |is )?(not compatible|incompatible|mismatch|do not match|don't match)
        misaligns with the shape
        (incompatible|mismatched|inconsistent) (dimensions|shapes)
        (cannot|failed to|could not( be)?|not) broadcast
        enginedims\.nbdims == (dims|dimensions)\.nbdims
        (kernel|shift|scale|bias) weights has count
        number of (kernel weights|input channels)…(match|expected)
        at least \d dimensions are required
        (last|second to last) dimension of input\d =
        cannot reshape array of size
        shape '\[…is invalid for input of size
        size of tensor a \(\d+\) must match
        sizes of tensors must match
        expected input…to have \d+ channels
        shapes cannot be multiplied
        got invalid dimensions for input
        invalid rank for input
        cannot be reshaped to the requested shape
        shapeinferenceerror
        (shape|size|height|width|dimensions?) (must|should) be (divisible by|a multiple of)
        (dimensions?|shape|rank|channels?|volume) mismatch
        expected (input )?shape…(but )?(got|received)
        (has|have|with) (negative|nonpositive) (dimensions?|length)
        (count|size) of \d+ weights in kernel
        axis \d+ dimensions must
        unexpected shape for input
    """),
    Rule(Role.CAUSE, "unsupported-op", "TensorRT supports the operator, but not in the form that the model uses",
         "fold constants first, with `trtkit fix` or onnxsim; if it stays, change that node as the message says, or "
         "use a newer TensorRT", r"""
        exceeds the maximum value allowed
        attribute not found:
        (operation|operator|layer|node) (is )?not (yet |currently )?(supported|implemented)
        is not in the valid range \[-1, dims::max_dims
        must be an? (initializer|constant|build-time constant)
        is_weights\(\)
        (tensorrt|trt) (currently )?(does not|doesn't|only) (currently )?(support|accept)
        assertion failed…(not supported|unsupported|only…(is|are) supported|only supports?)
        unsupported (pad|padding|resize|interpolation) mode
        i\w+layer can only
        cannot be used to compute a shape tensor
        can ?not be used as (a )?shape tensor
        data-dependent shapes?…not (allowed|supported)
    """),
    Rule(Role.CAUSE, "unsupported-op", _NO_LAYER, _REPLACE, r"""
        has no runners that implement it
        layerimpls\.empty\(\)
        unsupported (operation|operator|op|layer)\b
        no op registered for
        no conversion function registered for layer
        not_implemented : could not find an implementation
        (method|operator|op) requested cannot be compiled
        'tensor' object has no attribute '_trt\b
        conversion of (function|module) … not currently supported
        could not parse layer type
    """),
)  # fmt: skip
