"""Files laid out as trtexec's source prints them, with invented times."""

import json

CONV = "/0/Conv + /1/Relu"
REFORMAT = f"Reformatting CopyNode for Input Tensor 0 to {CONV}"
# The digit classifier: name, type, milliseconds, the type of its output.
LAYERS = [
    (REFORMAT, "Reformat", 0.004, "Channel major FP16 format where channel % 8 == 0"),
    (CONV, "CaskConvolution", 0.020, "Channel major FP16 format where channel % 8 == 0"),
    ("/2/MaxPool", "CaskPooling", 0.010, "Channel major FP16 format where channel % 8 == 0"),
    ("/3/Conv + /4/Relu", "CaskConvolution", 0.030, "Row major linear FP16 format"),
    ("{ForeignNode[/5/MaxPool.../8/Gemm]}", "Myelin", 0.016, "Row major linear FP32"),
]


def profile_text(layers=LAYERS, medians=True):
    total = sum(layer[2] for layer in layers)
    rows = "".join(
        f', {{ "name" : "{name}", "timeMs" : {200 * ms:g}, "averageMs" : {2 * ms if medians else ms:g}'
        + f', "medianMs" : {ms:g}' * medians
        + f', "percentage" : {100 * ms / total if total else "-nan"} }}\n'
        for name, _, ms, _ in layers
    )
    return f'[\n  {{ "count" : 100 }}\n{rows}]\n'


def layers_text(layers=LAYERS):
    """As TensorRT 8 writes it: names are not escaped."""
    kinds = [layers[0][3], *(layer[3] for layer in layers)]

    def tensor(number):
        return f'[\n  {{\n    "Name": "t{number}",\n    "Format/Datatype": "{kinds[number]}"\n  }}]'

    records = (
        f'{{\n  "Name": "{name}",\n  "LayerType": "{kind}",\n  "Inputs": {tensor(number)},\n'
        f'  "Outputs": {tensor(number + 1)}\n}}'
        for number, (name, kind, _, _) in enumerate(layers)
    )
    return '{"Layers": [' + ",".join(records) + '],\n"Bindings": ["t0"\n,"logits"\n]}\n'


def times_text(upload=0.01, compute=0.1, download=0.005, enqueue=0.02, slow_every=0):
    rows = []
    for number in range(40):
        engine = compute * (3 if slow_every and number % slow_every == 0 else 1)
        times = {"h2dMs": upload, "computeMs": engine, "d2hMs": download, "latencyMs": upload + engine + download}
        rows.append(json.dumps({"startEnqMs": number, "endEnqMs": number + enqueue, **times}, separators=(", ", " : ")))
    return "[\n  " + "\n, ".join(rows) + "\n]\n"


def write(folder, layers=LAYERS, **times):
    texts = {"profile": profile_text(layers), "layers": layers_text(layers), "times": times_text(**times)}
    for name, text in texts.items():
        (folder / f"{name}.json").write_text(text, encoding="utf-8")
    return folder
