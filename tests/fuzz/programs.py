"""Random graphs that run, and whose results do not depend on timing.

Tensors are [1, 2] floats or int32. Conflicting effects are always ordered by control edges.
"""

from typing import NamedTuple

from hypothesis import strategies as st
from tensorflow.python.framework import op_def_registry

from tests.support.judge import np, tf, v1

FLOAT, INT, BOOL, RESOURCE = 1, 3, 10, 20
SHAPE = [1, 2]
RESOURCES, REFS = ("v0", "v1"), ("r0",)
INITIAL = {"v0": [[1, 2]], "v1": [[-3, 5]], "r0": [[2, -1]]}
_NAMES = (
    "n",
    "a/n",
    "a/b/n",
    "c/n",
    "a",
    "A.b->c",
    "x_0_arg",
    "y_RetVal",
    "0",
    "cluster_0",
    "site/entry",
)


class Choices:
    """Small numbers are the simple choices, so that Hypothesis can shrink a case."""

    def __init__(self, draw):
        self._draw = draw

    def below(self, count):
        return self._draw(_integers(count))

    def chance(self, one_in):
        return self.below(one_in) == one_in - 1

    def of(self, items):
        return items[self.below(len(items))]

    def some(self, items, most):
        return list(dict.fromkeys(self.of(items) for _ in range(1 + self.below(most))))


_strategies = {}


def _integers(count):
    return _strategies.setdefault(count, st.sampled_from(range(count)))


class Value(NamedTuple):
    node: str
    index: int
    dtype: int
    spelling: str  # As its body refers to it.


def _attr(value):
    match value:
        case bool():
            return v1.AttrValue(b=value)
        case int():
            return v1.AttrValue(i=value)
        case str():
            return v1.AttrValue(s=value.encode())
    return value


def dtype(number):
    return v1.AttrValue(type=number)


def dtypes(values):
    attr = v1.AttrValue()
    attr.list.type.extend(getattr(value, "dtype", value) for value in values)
    attr.list.SetInParent()
    return attr


def variable_node(name, shared_name):
    node = v1.NodeDef(name=name, op="VarHandleOp" if shared_name in RESOURCES else "VariableV2")
    node.attr["dtype"].type, node.attr["shared_name"].s = FLOAT, shared_name.encode()
    node.attr["shape"].shape.CopyFrom(tf.TensorShape(SHAPE).as_proto())
    return node


class Block:
    """A stretch of one body in which all is live together: its top, a v1 branch or a v1 loop."""

    def __init__(self, choose, graph_def, nodes, depth=0):
        self.choose, self.graph_def, self.nodes, self.depth = choose, graph_def, nodes, depth
        self.values, self.variables, self.last = [], {}, {}
        self.pivot, self.names, self.plain = None, {node.name for node in nodes}, []
        self.is_main = depth == 0
        # When a seeded stream in an If or While restarts is up to TensorFlow's caching of kernels.
        self.may_draw = True

    def add(self, op, inputs=(), outputs=(), controls=(), name=None, **attrs):
        wish = name or self.choose.of(_NAMES)
        name = next(
            n
            for n in (wish, *(f"{wish}_{k}" for k in range(len(self.names) + 1)))
            if n not in self.names
        )
        self.names.add(name)
        controls = [*controls, *([self.pivot] if self.pivot and not inputs else [])]
        node = self.nodes.add(name=name, op=op, input=[value.spelling for value in inputs])
        node.input.extend(f"^{control}" for control in dict.fromkeys(controls))
        for key, value in attrs.items():
            node.attr[key].CopyFrom(_attr(value))
        results = [Value(name, k, kind, self._spell(name, op, k)) for k, kind in enumerate(outputs)]
        return results or [Value(name, -1, 0, "")]

    def _spell(self, name, op, index):
        if self.is_main:
            return f"{name}:{index}"
        args = op_def_registry.get(op).output_arg
        is_list = args[0].number_attr or args[0].type_list_attr
        return f"{name}:{args[0].name}:{index}" if is_list else f"{name}:{args[index].name}:0"

    def const(self, value, kind=FLOAT):
        tensor = v1.AttrValue(tensor=tf.make_tensor_proto(value, tf.as_dtype(kind)))
        return self.add("Const", outputs=[kind], dtype=dtype(kind), value=tensor)[0]

    def same(self, op, *inputs, controls=(), name=None, **attrs):
        kind = inputs[0].dtype
        return self.add(op, inputs, [kind], controls, name, T=dtype(kind), **attrs)[0]

    def pick(self, kind=FLOAT):
        options = [value for value in reversed(self.values) if value.dtype == kind]
        if options and not self.choose.chance(6):
            return self.choose.of(options)
        return self.const([[self.choose.below(3), 1]], kind)

    def predicate(self):
        flags = [value for value in self.values if value.dtype == BOOL]
        match self.choose.below(4):
            case 0 | 1 if flags:
                return self.choose.of(flags)
            case 2:
                return self.const(self.choose.chance(2), BOOL)
        total = self.same("Sum", self.pick(), self.const([0, 1], INT))
        return self.add("Greater", [total, self.const(0.5)], [BOOL], T=dtype(FLOAT))[0]

    def grow(self, most):
        kinds = [self.pure] * 4 + [self.effect] * 3 + [self.several]
        if self.depth < 2:
            kinds += [self.call, self.v1_cond, self.v1_loop, self.v2_cond, self.v2_loop]
        for _ in range(1 + self.choose.below(most)):
            self.choose.of(kinds)()

    def pure(self):
        choose, kind = self.choose, INT if self.choose.chance(6) else FLOAT
        op = choose.of(
            [
                "Neg",
                "Identity",
                "AddV2",
                "Sub",
                "Mul",
                "Maximum",
                "StopGradient",
                "Snapshot",
                "MatMul",
            ]
        )
        inputs = [self.pick(kind)]
        if op in ("AddV2", "Sub", "Maximum"):
            inputs.append(self.pick(kind))
        elif op in ("Mul", "MatMul"):
            inputs.append(self.const([[1, -1], [2, 0]][: 2 if op == "MatMul" else 1], kind))
        awaited = [*(value.node for value in self.values), *self.last.values()]
        controls = choose.some(awaited, 2) if awaited and choose.chance(4) else []
        if controls and choose.chance(3):
            controls = [self.add("NoOp", controls=controls)[0].node]
        self.values.append(self.same(op, *inputs, controls=controls))
        node = self.nodes[-1]
        if choose.chance(8):
            node.device = choose.of(["/cpu:0", "/device:CPU:1"])
        elif self.plain and choose.chance(8):
            node.attr["_class"].list.s.append(f"loc:@{choose.of(self.plain)}".encode())
        self.plain.append(node.name)

    def several(self):
        x, axis = self.pick(), self.const(1, INT)
        match self.choose.below(4):
            case 0:
                halves = self.add("Split", [axis, x], [FLOAT] * 2, T=dtype(FLOAT), num_split=2)
                self.values.append(self.same("ConcatV2", *halves[::-1], axis, N=2))
            case 1:
                self.values += self.add(
                    "TopKV2", [x, self.const(2, INT)], [FLOAT, INT], T=dtype(FLOAT)
                )
            case 2:
                both = [x, self.pick(self.choose.of([FLOAT, INT]))]
                self.values += self.add("IdentityN", both, [v.dtype for v in both], T=dtypes(both))
            case 3:
                self.values += self.add(
                    "Cast", [self.pick(INT)], [FLOAT], SrcT=dtype(INT), DstT=dtype(FLOAT)
                )

    def effect(self):
        if self.choose.chance(10) or not self.variables:
            return self._barrier()
        name = self.choose.of(sorted(self.variables))
        variable, action = self.variables[name], self.choose.below(3)
        waits = (
            list(self.last.values())
            if self.choose.chance(2)
            else [self.last[name]]
            if name in self.last
            else []
        )
        if name in REFS:
            op, inputs = [("Neg", []), ("AssignAdd", [self.pick()]), ("AssignSub", [self.pick()])][
                action
            ]
            done = self.add(op, [variable, *inputs], [FLOAT], waits, T=dtype(FLOAT))[0]
        elif action:
            op = ["AssignAddVariableOp", "AssignVariableOp"][action - 1]
            done = self.add(op, [variable, self.pick()], [], waits, dtype=dtype(FLOAT))[0]
        else:
            done = self.add("ReadVariableOp", [variable], [FLOAT], waits, dtype=dtype(FLOAT))[0]
        self.values += [] if action else [done]
        self.last[name] = done.node
        return None

    def _barrier(self):
        waits = self.last.values()
        if not self.may_draw or self.choose.chance(2):
            x = self.pick()
            done = self.add("Assert", [self.const(True, BOOL), x], [], waits, T=dtypes([x]))[0]
        else:
            attrs = {
                "dtype": dtype(FLOAT),
                "T": dtype(INT),
                "seed": 1,
                "seed2": 1 + len(self.names),
            }
            [done] = self.add("RandomUniform", [self.const(SHAPE, INT)], [FLOAT], waits, **attrs)
            self.values.append(done)
        self._after(done)

    def _after(self, done):
        self.last = dict.fromkeys([*RESOURCES, *REFS], done.node)

    def _inner(self):
        inner = Block.__new__(Block)
        vars(inner).update(vars(self), depth=self.depth + 1, last={}, values=[], plain=[])
        inner.variables = {
            name: value for name, value in self.variables.items() if name in RESOURCES
        }
        return inner

    def _finish(self):
        """A float that comes after all effects so far."""
        x = self.pick()
        return self.same("Identity", x, controls=self.last.values()) if self.last else x

    def v1_cond(self):
        predicate, x, ends, has_effects = self.predicate(), self.pick(), [], False
        switched = self.add(
            "Switch", [x, predicate], [FLOAT] * 2, self.last.values(), T=dtype(FLOAT)
        )
        for port in switched:
            branch = self._inner()
            branch.values = [branch.same("Identity", port)]
            branch.pivot = branch.values[0].node
            for name, variable in branch.variables.items():
                ports = self.add(
                    "Switch",
                    [variable, predicate],
                    [RESOURCE] * 2,
                    self.last.values(),
                    T=dtype(RESOURCE),
                )
                branch.variables[name] = ports[port.index]
            branch.grow(2)
            ends.append(branch._finish())
            has_effects |= bool(branch.last)
        merged, index = self.add("Merge", ends, [FLOAT, INT], T=dtype(FLOAT), N=2)
        self.values.append(merged)
        if self.choose.chance(5):
            self.values.append(self.same("AddV2", self.pick(INT), index))
        if has_effects:
            self._after(merged)

    def v1_loop(self):
        frame, body = f"frame_{len(self.names)}", self._inner()
        self.names.add(frame)

        def enter(value, is_constant):
            return self.same(
                "Enter",
                value,
                controls=self.last.values(),
                frame_name=frame,
                is_constant=is_constant,
            )

        entered = [enter(value, False) for value in (self.const(0, INT), self.pick())]
        merges = [body.add("Merge", [e], [e.dtype, INT], T=dtype(e.dtype), N=2)[0] for e in entered]
        body.pivot = merges[0].node
        more = body.add(
            "Less", [merges[0], body.const(self.choose.below(3), INT)], [BOOL], T=dtype(INT)
        )
        go = body.add("LoopCond", more, [BOOL])[0]
        switches = [body.add("Switch", [m, go], [m.dtype] * 2, T=dtype(m.dtype)) for m in merges]
        count, total = (body.same("Identity", ports[1]) for ports in switches)
        body.pivot, body.values = count.node, [total]
        body.values.append(body.same("Identity", enter(self.pick(), True), controls=[count.node]))
        for name, variable in body.variables.items():
            body.variables[name] = body.same(
                "Identity", enter(variable, True), controls=[count.node]
            )
        body.grow(2)
        result = body._finish()
        following = (
            body.same("AddV2", count, body.const(1, INT), controls=body.last.values()),
            result,
        )
        for merge, value in zip(merges, following, strict=True):
            back = body.same("NextIteration", value)
            next(node for node in self.nodes if node.name == merge.node).input.append(back.spelling)
        exits = [self.same("Exit", ports[0]) for ports in switches]
        if body.last:
            exits[1] = self.same("Identity", exits[1], controls=[exits[0].node])
            self._after(exits[1])
        self.values.append(exits[1])

    def _arguments(self):
        """Values and resources, in any order."""
        named = [
            ("", self.pick()),
            *(
                (n, v)
                for n, v in self.variables.items()
                if n in RESOURCES and not self.choose.chance(4)
            ),
        ]
        named += [("", self.pick())] if self.choose.chance(2) else []
        named.insert(self.choose.below(len(named)), named.pop())
        return named

    def _function(self, arguments, make_results, is_call=False):
        """Returns an attr that names a new function, and whether that has effects."""
        function = self.graph_def.library.function.add()
        signature = function.signature
        signature.name = f"f{len(self.graph_def.library.function)}"
        body = Block(self.choose, self.graph_def, function.node_def, self.depth + 1)
        body.may_draw = self.may_draw and is_call
        args = [Value(f"in{k}", 0, value.dtype, f"in{k}") for k, (_, value) in enumerate(arguments)]
        for (name, _), arg in zip(arguments, args, strict=True):
            signature.input_arg.add(name=arg.node, type=arg.dtype)
            if name in RESOURCES:
                body.variables[name] = arg
            elif not name:
                body.values.append(arg)
        for position, result in enumerate(make_results(body, args)):
            signature.output_arg.add(name=f"out{position}", type=result.dtype)
            function.ret[f"out{position}"] = result.spelling
        for name in sorted(set(body.last.values())):
            signature.control_output.append(name)
            function.control_ret[name] = name
        signature.is_stateful = bool(body.last)
        return v1.AttrValue(func=v1.NameAttrList(name=signature.name)), bool(body.last)

    def _run_functions(self, op, inputs, outputs, has_effects, **attrs):
        waits = list(self.last.values()) if has_effects or self.choose.chance(4) else []
        if op in ("If", "Case", "While") and self.choose.chance(2):
            attrs["_lower_using_switch_merge"] = True
        results = self.add(op, inputs, outputs, waits, "site", **attrs)
        if has_effects:
            # Once lowered, a node's effects are certain to be done only for one that waits for it.
            done = self.add("NoOp", controls=[results[0].node])[0]
            results = [
                self.same("Identity", r, controls=[done.node]) for r in results if r.dtype == FLOAT
            ]
            self._after(done)
        self.values += (result for result in results if result.dtype == FLOAT)

    @staticmethod
    def _two_results(body, _):
        body.grow(3)
        return [body.pick(), body._finish() if body.choose.chance(2) else body.pick()]

    def call(self):
        arguments = self._arguments()
        function, has_effects = self._function(arguments, self._two_results, is_call=True)
        for _ in range(1 + self.choose.chance(4)):
            inputs = [value if name else self.pick() for name, value in arguments]
            op = "StatefulPartitionedCall" if has_effects else "PartitionedCall"
            self._run_functions(
                op,
                inputs,
                [FLOAT] * 2,
                has_effects,
                Tin=dtypes(inputs),
                Tout=dtypes([FLOAT] * 2),
                f=function,
            )

    def v2_cond(self):
        arguments = self._arguments()
        (one, acts), (other, other_acts) = (
            self._function(arguments, self._two_results) for _ in "ab"
        )
        inputs = [value for _, value in arguments]
        attrs = {"Tin": dtypes(inputs), "Tout": dtypes([FLOAT] * 2)}
        if self.choose.chance(3):
            op, selector, attrs["branches"] = (
                "Case",
                self.const(self.choose.below(3), INT),
                v1.AttrValue(),
            )
            attrs["branches"].list.func.extend([one.func, other.func])
        else:
            op, selector = "If", self.predicate()
            attrs.update(Tcond=dtype(BOOL), then_branch=one, else_branch=other)
        self._run_functions(op, [selector, *inputs], [FLOAT] * 2, acts or other_acts, **attrs)

    def v2_loop(self):
        arguments = [*self._arguments(), ("count", self.const(0, INT))]

        def test(body, args):
            return body.add(
                "Less", [args[-1], body.const(self.choose.below(4), INT)], [BOOL], T=dtype(INT)
            )

        def step(body, args):
            body.grow(3)
            passed = [arg if arg.dtype == RESOURCE else body._finish() for arg in args[:-1]]
            return [*passed, body.same("AddV2", args[-1], body.const(1, INT))]

        (cond, _), (body, has_effects) = (self._function(arguments, make) for make in (test, step))
        inputs = [value for _, value in arguments]
        self._run_functions(
            "While",
            inputs,
            [v.dtype for v in inputs],
            has_effects,
            T=dtypes(inputs),
            cond=cond,
            body=body,
        )


class Program(NamedTuple):
    graph_def: object
    feeds: dict  # The placeholders, with values.
    fetches: list  # Sinks: tensors, and a node to run.
    inner: list  # Other floats, which can be fed or fetched.


def program(choose):
    graph_def = v1.GraphDef()
    graph_def.versions.producer = 1882
    graph_def.node.extend(
        variable_node(name, name if name in RESOURCES else "") for name in INITIAL
    )
    top = Block(choose, graph_def, graph_def.node)
    top.variables = {name: Value(name, 0, RESOURCE, name) for name in INITIAL}
    feeds = {"x:0": np.float32([[3, -2]]), "z:0": np.float32([[-1, 0.5]]), "p:0": choose.chance(2)}
    for name, kind in zip("xzp", (FLOAT, FLOAT, BOOL), strict=True):
        top.values += top.add("Placeholder", outputs=[kind], name=name, dtype=dtype(kind))
    if choose.chance(3):
        top.add(
            "AssignVariableOp",
            [top.variables["v0"], top.const([[9, 9]])],
            name="a/init",
            dtype=dtype(FLOAT),
        )
    top.grow(8)
    inner = [value.spelling for value in top.values[3:] if value.dtype == FLOAT]
    ends = [top.pick() for _ in range(1 + choose.below(2))]
    fetches = [top.same("Identity", value, name="y").spelling for value in ends]
    fetches.append(top.add("NoOp", controls=top.last.values(), name="done")[0].node)
    return Program(graph_def, feeds, fetches, inner)
