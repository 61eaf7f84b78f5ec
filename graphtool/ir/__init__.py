"""The graph in memory: nodes joined by references, not by names."""
