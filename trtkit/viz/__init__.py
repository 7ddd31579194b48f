"""Pictures and widgets. Each function returns an object that shows itself as the last line of a notebook cell.

A `Picture` shows its matplotlib `figure` as SVG that follows the light or dark theme; `save` writes it to a file.
A `Widget` wraps a plain function, and `static()` gives what it shows without the controls.
"""

from trtkit.render.picture import Picture
from trtkit.viz.charts import bars, lines
from trtkit.viz.controls import Widget
from trtkit.viz.engines import engine_graph, layer_times
from trtkit.viz.errors import error_map, output_errors
from trtkit.viz.netron import view
from trtkit.viz.overlays import detections, masks
from trtkit.viz.shapes import shape_profiles
from trtkit.viz.speed import (
    accuracy_against_speed,
    batch_sweep,
    latency_distribution,
    precision_sweep,
    stage_breakdown,
)
from trtkit.viz.widgets import detection_widget, install_widget, mask_widget, shape_widget

__all__ = [
    "Picture",
    "Widget",
    "accuracy_against_speed",
    "bars",
    "batch_sweep",
    "detection_widget",
    "detections",
    "engine_graph",
    "error_map",
    "install_widget",
    "latency_distribution",
    "layer_times",
    "lines",
    "mask_widget",
    "masks",
    "output_errors",
    "precision_sweep",
    "shape_profiles",
    "shape_widget",
    "stage_breakdown",
    "view",
]
