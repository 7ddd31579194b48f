"""Charts and node graphs, as matplotlib figures. matplotlib is imported only when something is drawn."""
