"""Charts as SVG, with no plotting library, so that results draw themselves on any machine."""
