"""Pictures of an engine's layers, from the result of `profile`."""

from __future__ import annotations

import collections
from collections.abc import Sequence

from trtkit.measure.profiler.layers import Layer
from trtkit.measure.profiler.result import TimeProfile
from trtkit.render import kinds
from trtkit.render.canvas import BLUE, GREEN, GREY, MARGIN, ORANGE, PURPLE, RED, Canvas, number
from trtkit.render.picture import Picture
from trtkit.viz import arguments

_COLOURS = {"fp32": BLUE, "fp16": GREEN, "int8": PURPLE, "reformat": ORANGE, "unknown": GREY}
_LEFT, _BOX, _HEIGHT, _STEP = 90, 440, 24, 34


def _kind(layer: Layer) -> str:
    return "reformat" if layer.reformat else layer.precision or "unknown"


def _colour(kind: str) -> str:
    return _COLOURS.get(kind, RED)


def _legend(layers: Sequence[Layer]) -> list[tuple[str, str]]:
    present = sorted({_kind(layer) for layer in layers})
    return [] if present == ["unknown"] else [(kind, _colour(kind)) for kind in present]


def _checked(profile: object, count: int) -> TimeProfile:
    if not isinstance(count, int) or count < 1:
        raise arguments.refusal("a count of at least 1", count)
    return arguments.instance(profile, TimeProfile, "the result of `trtkit.profile`")


def layer_times(profile: TimeProfile, *, by: str = "layer", count: int = 15) -> Picture:
    """The slowest layers, coloured by precision. `by="operator"` or `"precision"` adds them up in those groups."""
    if not _checked(profile, count).layers_ms:
        raise arguments.refusal("the layers' times; from trtexec, that is the file of --exportProfile", profile.name)
    legend = []
    if by == "layer":
        legend = _legend(profile.slowest(count))
        layers = profile.slowest(len(profile.layers))
        rows = [(layer.label, layer.ms or 0, layer.summary, _colour(_kind(layer))) for layer in layers]
    elif by == "operator":
        rows = [(name, ms, "", ORANGE if name == "reformat" else BLUE) for name, ms in profile.by_operator().items()]
    elif by == "precision":
        rows = [(name, ms, "", _colour(name)) for name, ms in profile.by_precision().items()]
    else:
        raise arguments.refusal('`by` to be "layer", "operator" or "precision"', by)
    shown = [
        kinds.Bar(name, ms, f"{number(ms)} ms, {profile.share(ms):.0%}" + f", {does}" * bool(does), fill)
        for name, ms, does, fill in rows[:count]
    ]
    rest = sum(row[1] for row in rows[count:])
    caption = f"The other {len(rows) - count} take {number(rest)} ms, {profile.share(rest):.0%}." * (len(rows) > count)
    return kinds.bars(f"Time by {by}: {profile.name} in {profile.backend}", shown, legend, caption)


def engine_graph(profile: TimeProfile, *, around: str | None = None, count: int = 20) -> Picture:
    """Layers in the order they run, with their connections, fusions, precisions and times.

    Of a larger engine, `count` layers are shown: around the slowest, or `around` the name of a layer or an ONNX node.
    """
    layers = _checked(profile, count).layers
    if not layers:
        raise arguments.refusal("layers; from trtexec, that is the file of --exportLayerInfo", profile.name)
    first = max(min(_centre(layers, around) - count // 2, len(layers) - count), 0)
    shown = range(first, min(first + count, len(layers)))
    canvas = Canvas(f"Layers of {profile.name} in {profile.backend}")
    canvas.legend(_legend(layers[first : shown.stop]))
    top, links = canvas.top + 6, _links(layers)
    _draw_links(canvas, links, shown, top)
    longest = max(layer.ms or 0 for layer in layers) or 1
    for row, layer in enumerate(layers[first : shown.stop]):
        y, fill = top + row * _STEP, _colour(_kind(layer))
        dashes = "4 3" if layer.reformat else None
        canvas.box(_LEFT, y, _BOX, _HEIGHT, fill + "30", rx=5, stroke=fill, stroke_dasharray=dashes)
        y += _HEIGHT / 2
        canvas.text(_LEFT + 8, y, layer.summary, room=140, look="bold")
        canvas.text(_LEFT + (164 if layer.summary else 8), y, layer.label, room=232 if layer.summary else 388)
        canvas.text(_LEFT + _BOX - 6, y, layer.precision, room=36, anchor="end", look="faint")
        if layer.ms is not None:
            length = max(92 * layer.ms / longest, 1)
            canvas.box(_LEFT + _BOX + 10, y - 6, length, 12, fill)
            canvas.text(_LEFT + _BOX + 15 + length, y, f"{number(layer.ms)} ms")
    canvas.top = top + len(shown) * _STEP
    if len(shown) < len(layers):
        canvas.caption(f"Layers {first + 1} to {shown.stop} of {len(layers)}. Dotted lines lead to the others.")
    if not links and len(layers) > 1:
        canvas.caption("The connections are not known: they need an engine built with detailed profiling verbosity.")
    return canvas.picture(layers[index].summary or layers[index].label for index in shown)


def _centre(layers: Sequence[Layer], around: str | None) -> int:
    if around is None:
        return max(range(len(layers)), key=lambda index: layers[index].ms or 0)
    exact = [index for index, layer in enumerate(layers) if around in (layer.name, *layer.nodes)]
    if found := exact or [index for index, layer in enumerate(layers) if str(around) in layer.name]:
        return found[0]
    raise arguments.refusal("`around` to name a layer, or a node that was not optimised away", around)


def _links(layers: Sequence[Layer]) -> set[tuple[int, int]]:
    """Pairs of writer and reader. Several layers write one tensor where a Concat was done in place."""
    writers: dict[str, list[int]] = collections.defaultdict(list)
    links: set[tuple[int, int]] = set()
    for index, layer in enumerate(layers):
        links.update((writer, index) for name in layer.inputs for writer in writers[name])
        for name in filter(None, layer.outputs):
            writers[name].append(index)
    return links


def _draw_links(canvas: Canvas, links: set[tuple[int, int]], shown: range, top: float) -> None:
    """Neighbours are joined straight down. Longer links run down the left, the shortest on the innermost free track."""
    ends = {(max(a, shown.start - 1), min(b, shown.stop)) for a, b in links if a in shown or b in shown}
    tracks: list[tuple[int, int, int]] = []
    for start, end in sorted(ends, key=lambda link: (link[1] - link[0], link)):
        upper, lower = (top + (index - shown.start) * _STEP for index in (start, end))
        dots = None if start in shown and end in shown else "2 3"
        if end - start == 1 and not dots:
            canvas.line([(_LEFT + 60, upper + _HEIGHT), (_LEFT + 60, lower)], GREY)
            canvas.add("path", d=f"M{_LEFT + 60} {lower:g}l-4-6h8z", fill=GREY)
            continue
        busy = {track for a, b, track in tracks if a < end and start < b}
        track = min(set(range(len(busy) + 1)) - busy)
        tracks.append((start, end, track))
        x, leave, enter = max(_LEFT - 16 - 8 * track, MARGIN), upper + 17, lower + 8
        head = [(_LEFT, leave), (x, leave)] if start in shown else [(x, top - 6)]
        tail = [(x, enter), (_LEFT, enter)] if end in shown else [(x, lower - 4)]
        canvas.line([*head, *tail], GREY, stroke_dasharray=dots)
        if end in shown:
            canvas.add("path", d=f"M{_LEFT} {enter:g}l-6-4v8z", fill=GREY)
