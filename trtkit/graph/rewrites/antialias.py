"""Resize with `antialias`, which TensorRT rejects or ignores."""

from __future__ import annotations

from trtkit.graph.rewrites.registry import Site, rewrite
from trtkit.graph.shape_inference import static_shape
from trtkit.graph.surgery import keep_only


@rewrite("Resize", how="without `antialias`, which only matters when shrinking", decomposes=False)
def drop_antialias(site: Site) -> bool:
    before, after = (static_shape(site.types.get(name)) for name in (site.x, site.node.output[0]))
    if not site.attributes.get("antialias") or not before or not after:
        return False
    if any(old > new for old, new in zip(before, after, strict=True)):
        return False
    keep_only(site.node.attribute, lambda attribute: attribute.name != "antialias")
    return site.keep()
