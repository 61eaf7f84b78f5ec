from typing import Annotated

from graphtool.analysis.interface import by_index
from graphtool.analysis.public_names import Output, public_outputs
from graphtool.errors import GraphError, listing, quoted
from graphtool.ir.graph import Graph
from graphtool.ir.names import NamePool, is_legal, legal
from graphtool.ir.node import CONTROL_RESULT, Node, Port
from graphtool.ir.ops import ARGS, PLACEHOLDERS, RETVALS
from graphtool.ir.order import sorted_by_name
from graphtool.rewrite.calls import tensor_type
from graphtool.rewrite.naming import rename_nodes
from graphtool.rewrite.placeholders import placeholder_attrs
from graphtool.steps import Option, transform


@transform("Core", new_interface=True)
def strip_retvals(
    graph: Graph,
    *,
    args: Annotated[bool, Option("Also turn _Arg nodes into Placeholders.")] = False,
) -> None:
    """Replace _Retval nodes by outputs that a Session can fetch.

    Each output gets its public name: the tensor name in `tf_saved_model.index_path`, or else the
    retval's own. It gives the same value, after the same control inputs. Where a name is taken or
    illegal, a legal one is chosen and reported.

    Example: graphtool strip-retvals model.pb -o clean.pb
    """
    retvals = by_index([node for node in graph.nodes if node.op in RETVALS])
    if retvals:
        _replace_retvals(graph, retvals)
        _unmark_control_results(graph)
    if args:
        for node in graph.nodes:
            if node.op in ARGS:
                attrs = node.attrs.annotations().updated(placeholder_attrs(graph, node.out()))
                node.become("Placeholder", (), attrs)
    if retvals or args:
        _legalize_names(graph, inputs_too=args)


def _replace_retvals(graph: Graph, retvals: list[Node]) -> None:
    for read in set(retvals).intersection(port[0] for node in graph.nodes for port in node.inputs):
        raise GraphError(f"a node reads the retval {quoted(read)}, which has no output")
    outputs = public_outputs(graph, retvals)
    taken = {node.name for node in graph.nodes if node.op not in RETVALS}
    names = NamePool(taken.union(output.name for output in outputs))
    own_names = {retval.name for retval in retvals} - taken
    tensors: dict[Node, Port] = {}
    renamed: dict[str, str] = {}
    for output in outputs:
        fault = "taken" if output.name in taken else "" if is_legal(output.name) else "illegal"
        name = names.fresh(legal(output.name)) if fault else output.name
        taken.add(name)
        node = graph.add(_output_node(graph, name, output))
        for retval, index in output.ports.items():
            tensors[retval] = tensor = node.out(index)
            wanted = output.wanted[retval]
            if wanted != str(tensor):
                why = f"the name is {fault or 'shared with an output that cannot join it'}"
                graph.tell(f"output {quoted(wanted)} is now {quoted(tensor)}: {why}")
            if retval.name in own_names:
                renamed.setdefault(retval.name, str(tensor))
        if output.name in own_names:
            renamed.update({output.wanted[retval]: str(tensors[retval]) for retval in output.ports})
    for position, retval in enumerate(retvals):
        node, index = tensors[retval]
        graph.explain(f"output {position} is {quoted(f'{node}:{index}')}")

    heirs = {retval: tensor.node for retval, tensor in tensors.items()}
    graph.rename_tensors(renamed)
    graph.redirect({}, heirs)
    for node in graph.nodes:
        if node.colocated_with:
            node.colocated_with = tuple(heirs.get(target, target) for target in node.colocated_with)
    graph.remove(retvals)


def _output_node(graph: Graph, name: str, output: Output) -> Node:
    """Identity for one port, else IdentityN. A gap among the ports repeats the first tensor."""
    retvals = {index: retval for retval, index in output.ports.items()}
    first = retvals[min(retvals)]
    by_port = [retvals.get(index, first) for index in range(max(retvals) + 1)]
    node = Node(name, "", device=first.device, colocated_with=first.colocated_with)
    node.forward(
        (retval.inputs[0] for retval in by_port),
        (tensor_type(graph.library, retval.inputs[0], [retval]) for retval in by_port),
    )
    node.wait_for(control for retval in output.ports for control in retval.controls)
    return node


def _unmark_control_results(graph: Graph) -> None:
    """With the retvals gone, these would pass for the only fetches."""
    if marked := sorted_by_name(node for node in graph.nodes if CONTROL_RESULT in node.attrs):
        graph.tell(f"for the function's effects, also run {listing(marked)}")
        graph.edit_attrs(lambda _, attrs: attrs.without(CONTROL_RESULT))


def _legalize_names(graph: Graph, *, inputs_too: bool) -> None:
    """Runtime dumps have names such as `_arg0`, which TensorFlow refuses to import."""
    illegal = sorted_by_name(node for node in graph.nodes if not is_legal(node.name))
    inputs = [node for node in illegal if node.op in ARGS or node.op in PLACEHOLDERS]
    if inputs and not inputs_too:
        graph.tell(f"TensorFlow cannot import the input names {listing(inputs)}: --args fixes them")
        illegal = [node for node in illegal if node.op not in ARGS and node.op not in PLACEHOLDERS]
    if illegal:
        pool = graph.name_pool()
        names = {node: pool.fresh(legal(node.name)) for node in illegal}
        for node, name in names.items():
            graph.tell(f"{quoted(node)} is now {quoted(name)}: the name is illegal")
        rename_nodes(graph, names)
