from graphtool.ir.attrs import Attrs
from graphtool.ir.graph import Graph
from graphtool.steps import transform


@transform("Edit")
def add_defaults(graph: Graph) -> None:
    """Write out every attr that a node leaves to its default.

    This is for consumers that have no op table. Function bodies are included, and nodes of unknown
    ops stay as they are.

    Example: graphtool add-defaults model.pb -o explicit.pb
    """

    def completed(op: str, attrs: Attrs) -> Attrs:
        signature = graph.library.signatures[op]
        return signature.defaults.updated(attrs) if signature else attrs

    for body in graph.with_functions():
        body.edit_attrs(completed)
