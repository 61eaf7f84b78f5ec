"""graphtool beside TensorFlow's own tools. `docs/performance.md` has the method and the results."""
