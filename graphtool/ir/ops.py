"""Op signatures: what a node's attrs say about its inputs and outputs."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cache, cached_property

from graphtool.ir.attrs import Attr, Attrs
from graphtool.ir.dtypes import REF, UNKNOWN
from graphtool.memory import Memo
from graphtool.proto import read_compiled
from graphtool.proto.schema import OpDef, OpList

ARGS = frozenset({"_Arg", "_DeviceArg"})
RETVALS = frozenset({"_Retval", "_DeviceRetval"})
PLACEHOLDERS = frozenset({"Placeholder", "PlaceholderV2", "PlaceholderWithDefault"})
VARIABLES = frozenset({"Variable", "VariableV2", "VarHandleOp"})
PARTITIONED_CALLS = frozenset({"PartitionedCall", "StatefulPartitionedCall"})
IFS = frozenset({"If", "StatelessIf"})
CASES = frozenset({"Case", "StatelessCase"})
WHILES = frozenset({"While", "StatelessWhile"})
FUNCTIONAL_FLOW = IFS | CASES | WHILES

SWITCHES = frozenset({"Switch", "RefSwitch", "_SwitchN"})
MERGES = frozenset({"Merge", "RefMerge", "_XlaMerge"})
ENTERS = frozenset({"Enter", "RefEnter"})
EXITS = frozenset({"Exit", "RefExit"})
NEXT_ITERATIONS = frozenset({"NextIteration", "RefNextIteration"})
LOOP_OPS = ENTERS | EXITS | NEXT_ITERATIONS | {"LoopCond"}
V1_FLOW = SWITCHES | MERGES | LOOP_OPS | {"ControlTrigger"}
RECEIVES = frozenset({"_Recv", "_HostRecv", "Recv"})
TRANSFERS = RECEIVES | {"_Send", "_HostSend", "Send"}

MOST_PORTS = 1 << 20  # An attr that claims more is broken, and must not exhaust memory.

Types = tuple[int, ...]


@cache
def builtin_ops() -> dict[str, OpDef]:
    return {op.name: op for op in OpList.FromString(read_compiled("ops")).op}


@cache
def builtin_defaults(op: str) -> Attrs:
    return _defaults(builtin_ops().get(op, OpDef()))


def _defaults(definition: OpDef) -> Attrs:
    return Attrs(
        (attr.name, Attr.from_value(attr.default_value))
        for attr in definition.attr
        if attr.HasField("default_value")
    )


class Signature:
    """The signature of an op or a function.

    The tables take a node's attrs and give one entry per port, or None if the attrs do not say
    how many ports there are.
    """

    def __init__(self, definition: OpDef) -> None:
        self.definition = definition
        self.input_types = self._type_table(definition.input_arg)
        self.output_types = self._type_table(definition.output_arg)
        self.output_names: Memo[Attrs, list[str] | None] = Memo(self._output_names)
        has_lists = any(arg.number_attr or arg.type_list_attr for arg in definition.input_arg)
        self.input_count = None if has_lists else len(definition.input_arg)

    @cached_property
    def defaults(self) -> Attrs:
        return _defaults(self.definition)

    @cached_property
    def is_stateful(self) -> bool:
        return self.definition.is_stateful

    @cached_property
    def attr_names(self) -> frozenset[str]:
        return frozenset(attr.name for attr in self.definition.attr)

    def arg_types(self, arg: OpDef.ArgDef, attrs: Attrs) -> Sequence[int] | None:
        """The type of each port that one argument spans."""
        types: Sequence[int] = [arg.type]
        if arg.type_list_attr:
            attr = self._attr(arg.type_list_attr, attrs)
            if attr is None or attr.value.HasField("placeholder"):
                return None
            types = attr.value.list.type
        elif arg.type_attr:
            attr = self._attr(arg.type_attr, attrs)
            types = [attr.value.type if attr else UNKNOWN]
        if arg.number_attr:
            attr = self._attr(arg.number_attr, attrs)
            if attr is None or not attr.value.HasField("i") or not 0 <= attr.value.i <= MOST_PORTS:
                return None
            types = list(types) * attr.value.i
        return [dtype and dtype + REF for dtype in types] if arg.is_ref else types

    def _type_table(self, args: Sequence[OpDef.ArgDef]) -> Memo[Attrs, Types | None]:
        """Many sets of attrs differ only in what has no bearing on types, such as a value."""
        keys = [
            *{key for a in args for key in (a.type_attr, a.number_attr, a.type_list_attr)} - {""}
        ]
        known: dict[tuple[bytes | None, ...], Types | None] = {}

        def types(attrs: Attrs) -> Types | None:
            bearing = tuple([attrs[key].encoded if key in attrs else None for key in keys])
            if bearing not in known:
                known[bearing] = self._types(args, attrs)
            return known[bearing]

        return Memo(types)

    def _attr(self, name: str, attrs: Attrs) -> Attr | None:
        return attrs.get(name) or self.defaults.get(name)

    def _types(self, args: Iterable[OpDef.ArgDef], attrs: Attrs) -> Types | None:
        types: list[int] = []
        for arg in args:
            if (more := self.arg_types(arg, attrs)) is None:
                return None
            types += more
        return tuple(types)

    def _output_names(self, attrs: Attrs) -> list[str] | None:
        """How a function body spells each port after the node's name: `:output:2`."""
        names: list[str] = []
        for arg in self.definition.output_arg:
            if (types := self.arg_types(arg, attrs)) is None:
                return None
            names += (f":{arg.name}:{position}" for position in range(len(types)))
        return names
