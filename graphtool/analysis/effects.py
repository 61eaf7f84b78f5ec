"""What running a node does, besides giving its outputs."""

from enum import IntEnum
from functools import cached_property

from graphtool.analysis.reach import closure
from graphtool.ir.attrs import Attrs
from graphtool.ir.dtypes import RESOURCE, is_ref
from graphtool.ir.graph import Graph
from graphtool.ir.library import Library
from graphtool.ir.node import Node
from graphtool.ir.ops import ARGS, FUNCTIONAL_FLOW, PARTITIONED_CALLS, RETVALS, V1_FLOW, VARIABLES
from graphtool.memory import Memo


class Effect(IntEnum):
    PURE = 0
    HANDLE = 1  # Names a piece of state, such as a variable, without touching it.
    READ = 2
    WRITE = 3
    BARRIER = 4  # May do anything, so it conflicts with every other effect.


READS = frozenset({
    "ReadVariableOp", "_ReadVariablesOp", "ResourceGather", "ResourceGatherNd", "VariableShape",
    "VarIsInitializedOp", "IsVariableInitialized",
})  # fmt: skip
# These pass a handle on without using it.
FORWARDERS = V1_FLOW | ARGS | RETVALS | {"Identity", "IdentityN", "RefIdentity"}
# The op table does not flag these, or they reach beyond the resource that they are given.
_BARRIERS = frozenset({
    "Abort", "ReadFile", "MatchingFiles", "InplaceAdd", "InplaceSub", "InplaceUpdate",
    "TensorArrayCloseV2", "InfeedEnqueuePrelinearizedBuffer", "TPUReplicateMetadata", "MutexLock",
})  # fmt: skip
_RUN_ONLY_THEIR_FUNCTIONS = PARTITIONED_CALLS | FUNCTIONAL_FLOW


class Effects:
    def __init__(self, library: Library) -> None:
        self._library = library
        self._own: Memo[tuple[str, Attrs], Effect] = Memo(self._own_effect)
        self._total: Memo[tuple[str, Attrs], Effect] = Memo(self._total_effect)

    def of(self, graph: Graph) -> dict[Node, Effect]:
        """The effect of every node that is not pure."""
        total = self._total
        effects = {
            node: effect
            for node in graph.nodes
            if node.op != "Const" and (effect := total[node.op, node.attrs])  # No two are alike.
        }
        dtype = self._library.dtype
        if any(is_ref(dtype(node.out())) for node in effects):
            for node in graph.nodes:  # Taking a v1 variable by value reads it.
                if node not in effects and any(is_ref(dtype(port)) for port in node.inputs):
                    effects[node] = Effect.HANDLE if is_ref(dtype(node.out())) else Effect.READ
        return effects

    def is_pure(self, function_name: str) -> bool:
        return function_name in self._pure_functions

    def _callees(self, op: str, attrs: Attrs) -> list[str]:
        named = [function.name for function in attrs.functions()]
        return [op, *named] if self._library.get(op) else named

    def _total_effect(self, kind: tuple[str, Attrs]) -> Effect:
        return (
            self._own_effect(kind)
            if all(map(self.is_pure, self._callees(*kind)))
            else Effect.BARRIER
        )

    def _own_effect(self, kind: tuple[str, Attrs]) -> Effect:
        """The effect, if every function that the node names were pure."""
        op, attrs = kind
        if op in FORWARDERS or op in _RUN_ONLY_THEIR_FUNCTIONS or self._library.get(op):
            return Effect.PURE
        if op in READS:
            return Effect.READ
        signature = self._library.signatures[op]
        if signature is None or op in _BARRIERS:
            return Effect.BARRIER
        inputs, outputs = signature.input_types[attrs] or (), signature.output_types[attrs] or ()
        if any(map(is_handle, inputs)):
            return Effect.WRITE
        if not signature.is_stateful:
            return Effect.PURE
        names_state = "shared_name" in signature.attr_names and any(map(is_handle, outputs))
        return Effect.HANDLE if names_state and not inputs else Effect.BARRIER

    @cached_property
    def _pure_functions(self) -> set[str]:
        callers: dict[str, list[str]] = {}
        impure = set()
        for function in self._library.functions:
            for kind in {(node.op, node.attrs) for node in function.nodes}:
                if self._own[kind]:
                    impure.add(function.name)
                for callee in self._callees(*kind):
                    callers.setdefault(callee, []).append(function.name)
        defined = {function.name for function in self._library.functions}
        return defined - closure(impure | (callers.keys() - defined), lambda f: callers.get(f, ()))


def works_in_place(body: Graph) -> bool:
    """Such ops overwrite a tensor, so it matters which node made it, and who else reads it when."""
    return any(node.op.startswith("Inplace") for node in body.nodes)


def has_private_state(library: Library, node: Node) -> bool:
    """Whether each copy of the node would have its own state: a seeded stream or a nameless table."""
    signature = library.signatures[node.op]
    if not signature or not signature.is_stateful or node.op in VARIABLES:
        return False
    values = {key: attr.value for key, attr in node.attrs.items() if key in signature.attr_names}
    if "shared_name" in signature.attr_names:
        is_named = values.get("shared_name"), values.get("use_node_name_sharing")
        return not any(value and (value.s or value.b) for value in is_named)
    return node.op == "TemporaryVariable" or any(
        values[key].i for key in ("seed", "seed2") if key in values
    )


def is_handle(dtype: int) -> bool:
    return dtype == RESOURCE or is_ref(dtype)
