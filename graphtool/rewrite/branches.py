"""Resolving Switch and Merge, If and Case, where the predicate is constant."""

from collections.abc import Iterable

from graphtool.analysis.branches import DeadBranches, chosen_branch
from graphtool.analysis.calls import receivers
from graphtool.analysis.effects import Effect, Effects
from graphtool.analysis.interface import chosen_fetches, feeds, interface
from graphtool.analysis.order import topological
from graphtool.analysis.reach import upstream
from graphtool.analysis.waits import Guards
from graphtool.errors import listing, quoted
from graphtool.ir.attrs import Attr, int32_attrs
from graphtool.ir.dtypes import INT32
from graphtool.ir.graph import Graph
from graphtool.ir.names import NamePool
from graphtool.ir.node import CONTROL, Node, Port
from graphtool.ir.ops import CASES, IFS, MERGES, PLACEHOLDERS, RETVALS, SWITCHES
from graphtool.ir.order import sinks
from graphtool.rewrite.bypass import bypass
from graphtool.rewrite.calls import make_call
from graphtool.rewrite.cleanup import dropping_unreachable_functions, sweeping
from graphtool.rewrite.pivots import pivot


def resolve_branches(graph: Graph) -> bool:
    """Returns whether anything changed."""
    effects, changed = Effects(graph.library), False
    choosers = SWITCHES | IFS | CASES
    bodies = [body for body in graph.bodies() if any(node.op in choosers for node in body.nodes)]
    if bodies:
        with dropping_unreachable_functions(graph):
            for body in bodies:
                with sweeping(body, effects) as protected:
                    changed |= _Resolver(graph, body, effects, protected).resolve()
    return changed


class _Resolver:
    def __init__(self, graph: Graph, body: Graph, effects: Effects, protected: set[Node]) -> None:
        self._graph, self._body, self._effects, self._protected = graph, body, effects, protected
        self._order, self._fed = topological(body), set(feeds(body))
        self._names: NamePool = body.name_pool()

    def resolve(self) -> bool:
        calls = [
            self._call_branch(node) for node in self._order if node.op in IFS or node.op in CASES
        ]
        dead = DeadBranches(self._body.library, self._order, self._fed, self._protected)
        if not dead.taken:
            return any(calls)
        live = {
            n: effect for n, effect in self._effects.of(self._body).items() if n not in dead.nodes
        }
        guards = Guards(self._body, self._order, live, self._fed)
        behind = self._effects_behind(dead, guards)
        if reason := self._obstacle(dead, guards, behind):
            self._graph.explain(f"the v1 branches of {self._body.title} stay: {reason}")
            return any(calls)
        self._cut(dead, guards, behind)
        return True

    def _call_branch(self, node: Node) -> bool:
        library = self._body.library
        index, functions = chosen_branch(library, node, self._fed), receivers(library, node)
        if index is None or not 0 <= index < len(functions):
            return False
        branch, needed = functions[index], upstream(interface(functions[index]).nodes())
        if any(e >= Effect.WRITE and n not in needed for n, e in self._effects.of(branch).items()):
            self._graph.explain(
                f"{quoted(node)} stays: a call would not run all effects of its branch"
            )
            return False
        self._wait_for_predicate(node, node.inputs[0])
        call = make_call(node.name, branch, node.inputs[1:])
        is_pure = self._effects.is_pure(branch.name)
        node.become(call.op if is_pure else "StatefulPartitionedCall", call.inputs, call.attrs)
        return True

    def _wait_for_predicate(self, node: Node, predicate: Port) -> None:
        """Constant as it is, it may lie in a branch or follow an effect."""
        source = predicate.node
        while source.op == "Identity" and not source.controls:
            source = source.inputs[0].node
        if source.op != "Const" or source.controls:
            node.wait_for([pivot(self._body, predicate, self._names)])

    def _effects_behind(self, dead: DeadBranches, guards: Guards) -> dict[Node, dict[Node, None]]:
        """For each node, the live ones with effects that it needed only over dead edges."""
        behind: dict[Node, dict[Node, None]] = {}
        for node in self._order:
            edges = [*node.inputs, *(control.out(CONTROL) for control in node.controls)]
            for source in (
                port.node for port in edges if node in dead.nodes or _is_dead(dead, port)
            ):
                own = behind.setdefault(node, {})
                if source in dead.nodes:
                    own.update(behind.get(source, {}))
                elif guards.orders_effects(source, node):
                    own[source] = None
        return behind

    def _obstacle(
        self, dead: DeadBranches, guards: Guards, behind: dict[Node, dict[Node, None]]
    ) -> str:
        tensors = {
            *self._fed,
            *(port for port in chosen_fetches(self._body) if port.index != CONTROL),
        }
        named = {port.node for port in tensors}
        read = {port for node in self._order if node not in dead.nodes for port in node.inputs}
        frame = guards.frames.of_outputs
        for node in self._order:
            if node in dead.nodes:
                if node in named or node.op in RETVALS or node.op in PLACEHOLDERS:
                    return f"{quoted(node)} is on a branch that is never taken"
            elif dead.breaks_a_loop(node) or any(
                frame(n) is not frame(node) for n in behind.get(node, ())
            ):
                return f"a dead branch reaches into the loop of {quoted(node)}"
            elif node.op in MERGES and (node.out(1) in read or node in self._protected):
                live = sum(not dead.has(port) for port in node.inputs)
                if 1 < live < len(node.inputs):
                    return f"the input numbers of {quoted(node)} are in use"
        return ""

    def _cut(
        self, dead: DeadBranches, guards: Guards, behind: dict[Node, dict[Node, None]]
    ) -> None:
        body = self._body
        pivots = [
            n
            for n in sinks(body.nodes)
            if n not in self._protected and n.inputs and n.inputs[0].node in dead.taken
        ]
        indexed = {port.node for node in self._order for port in node.inputs if port.index == 1}
        made = set(dead.taken)
        for node in self._order:
            waits = [*(c for c in node.controls if c not in dead.nodes), *behind.get(node, ())]
            if node in dead.taken:
                self._wait_for_predicate(node, node.inputs[1])
            elif node in dead.nodes:
                continue
            elif node.op in MERGES and any(map(dead.has, node.inputs)):
                self._settle_merge(node, dead, self._harmless(node, waits, guards), node in indexed)
                made.add(node)
            elif node in behind:
                node.controls = tuple(dict.fromkeys(waits))
        for switch in dead.taken:
            _pass_on(switch, switch.inputs[0])
        body.redirect({switch.out(index): switch.out() for switch, index in dead.taken.items()})

        exported = {port.node for port in chosen_fetches(body)}
        targets = {
            n
            for n in dead.nodes & self._protected
            if n in exported or body.library.output_types(n) == ()
        }
        for node in targets:  # Running such a node did nothing, and that goes on working.
            node.become("NoOp")
            node.controls = tuple(behind.get(node, ()))
        if lost := sorted(map(str, dead.nodes & self._protected - targets)):
            self._graph.tell(f"outputs on branches that are never taken are gone: {listing(lost)}")
        body.remove({*dead.nodes, *pivots} - targets)
        made = {node for node in made if node.op in ("Identity", "IdentityN")}
        bypass(body, self._effects.of(body), self._protected, made=made)

    def _harmless(self, merge: Node, waits: Iterable[Node], guards: Guards) -> list[Node]:
        """A dead control input does not stop a Merge, but would stop the Identity in its place."""
        condition = guards.liveness.of_node
        safe = {node: condition(node) <= condition(merge) for node in waits}
        if risky := tuple(node for node, is_safe in safe.items() if not is_safe):
            trigger = Node(self._names.fresh(f"{merge}/after"), "ControlTrigger", controls=risky)
            safe[self._body.add(trigger)] = True
        return [node for node, is_safe in safe.items() if is_safe]

    def _settle_merge(
        self, merge: Node, dead: DeadBranches, waits: list[Node], is_indexed: bool
    ) -> None:
        live = [port for port in merge.inputs if not dead.has(port)]
        merge.controls = tuple(waits)
        if len(live) > 1:
            merge.inputs, merge.attrs = tuple(live), merge.attrs.updated(N=Attr.of(i=len(live)))
        elif is_indexed or merge in self._protected:
            attrs = int32_attrs(merge.inputs.index(live[0]))
            index = Node(self._names.fresh(f"{merge}/index"), "Const", (), attrs, (live[0].node,))
            merge.forward([live[0], self._body.add(index).out()], [merge.attr("T").type, INT32])
        else:
            _pass_on(merge, live[0])


def _is_dead(dead: DeadBranches, port: Port) -> bool:
    return port.node in dead.nodes if port.index == CONTROL else dead.has(port)


def _pass_on(node: Node, port: Port) -> None:
    is_ref = node.op.startswith("Ref")
    node.forward([port], [node.attr("T").type])
    if is_ref:
        node.op = "RefIdentity"
