"""A binary GraphDef becomes a Graph."""

from collections.abc import Callable, Iterable, Sequence

from google.protobuf.unknown_fields import UnknownFieldSet

from graphtool.io.weights import Skeleton
from graphtool.ir.attrs import NO_ATTRS, Attr, Attrs
from graphtool.ir.function import Function
from graphtool.ir.graph import Graph
from graphtool.ir.library import Library
from graphtool.ir.node import Node
from graphtool.ir.references import BodyResolver, Resolver, unresolved_spelling
from graphtool.memory import Memo
from graphtool.proto.schema import (
    AttrEntry,
    FunctionDefLibrary,
    GraphDef,
    NodeDef,
    NodeHead,
    NodeTraits,
    OpDef,
    ShallowFunction,
    ShallowGraph,
)


def decode(
    graph_def: memoryview, op_defs: Iterable[OpDef], check_source: Callable[[], None]
) -> Graph:
    skeleton = Skeleton(graph_def, check_source)
    message = ShallowGraph.FromString(skeleton.encoded)
    decoder = _Decoder(skeleton.stubs)
    nodes, references = decoder.nodes(message.node)
    graph = Graph(nodes, Library(op_defs))
    graph.misordered = Resolver(nodes).link(nodes, references)

    # All signatures come first: a body's references depend on those of the functions it calls.
    for encoded in message.library.function:
        signature = OpDef()
        signature.CopyFrom(encoded.signature)
        graph.library.add(Function(signature, graph.library))
    for function, encoded in zip(graph.library.functions, message.library.function, strict=True):
        decoder.fill(function, encoded)

    message.library.ClearField("function")
    graph.library.tables = FunctionDefLibrary.FromString(message.library.SerializeToString())
    message.ClearField("node")
    message.ClearField("library")
    graph.header = GraphDef.FromString(message.SerializeToString())
    return graph


class _Decoder:
    """Decodes each distinct attr, and each distinct combination of op, device and attrs, once."""

    def __init__(self, weights: dict[bytes, tuple[str, Attr]]) -> None:
        self._entries = Memo(_decode_entry)
        self._entries.update(weights)
        self._traits = Memo(self._decode_traits)

    def nodes(self, heads: Sequence[NodeHead]) -> tuple[list[Node], list[list[str]]]:
        """Nodes without edges, and the references of each."""
        nodes, references, traits = [], [], self._traits
        for head in heads:
            name = head.name
            references.append(head.input[:])
            head.ClearField("name")
            head.ClearField("input")
            op, device, attrs, extra = traits[head.SerializeToString()]
            nodes.append(Node(name, op, (), attrs, (), device, (), extra))
        return nodes, references

    def fill(self, function: Function, encoded: ShallowFunction) -> None:
        nodes, references = self.nodes(encoded.node_def)
        resolver = BodyResolver(function.args, nodes, function.library)
        function.nodes += nodes
        function.misordered = resolver.link(nodes, references)
        returns = dict(encoded.ret)
        for result in function.results:
            if returns.get(result.name, "^")[:1] != "^":
                result.inputs = (resolver[returns.pop(result.name)],)
        function.stray_returns = returns
        function.control_results = {
            label: resolver.nodes[name] for label, name in sorted(encoded.control_ret.items())
        }
        function.attrs = self._attrs(encoded.attr)
        function.arg_attrs = {
            position: self._attrs(entry.attr) for position, entry in encoded.arg_attr.items()
        }
        function.resource_ids = dict(encoded.resource_arg_unique_id)
        # A reference such as `node:output` may stand for any number of inputs.
        spellings = filter(None, map(unresolved_spelling, resolver.values()))
        function.is_template |= any(spelling.count(":") == 1 for spelling in spellings)
        for field, _ in encoded.ListFields():
            encoded.ClearField(field.name)  # type: ignore[arg-type]
        function.extra = encoded.SerializeToString()

    def _attrs(self, entries: Sequence[bytes]) -> Attrs:
        return Attrs(map(self._entries.__getitem__, entries[:])) if entries else NO_ATTRS

    def _decode_traits(self, encoded: bytes) -> tuple[str, str, Attrs, bytes]:
        traits = NodeTraits.FromString(encoded)
        op, device, attrs = traits.op, traits.device, self._attrs(traits.attr)
        if not UnknownFieldSet(traits):
            return op, device, attrs, b""
        traits.ClearField("op")
        traits.ClearField("device")
        traits.ClearField("attr")
        return op, device, attrs, NodeDef.FromString(traits.SerializeToString()).SerializeToString()


def _decode_entry(encoded: bytes) -> tuple[str, Attr]:
    entry = AttrEntry.FromString(encoded)
    return entry.key, Attr.from_value(entry.value)
