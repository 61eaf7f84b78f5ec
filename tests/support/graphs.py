"""Small graphs in text form, for tests that need no TensorFlow."""

import json

import graphtool

FLOAT = "type: DT_FLOAT"


def attrs(**values):
    return "".join(f' attr {{ key: "{key}" value {{ {text} }} }}' for key, text in values.items())


def node(name, op, *inputs, field="node", device="", **values):
    edges = "".join(f" input: {json.dumps(source)}" for source in inputs)
    head = f"name: {json.dumps(name)} op: {json.dumps(op)} device: {json.dumps(device)}"
    return f"{field} {{ {head}{edges}{attrs(**values)} }}\n"


def source(name, dtype="FLOAT", **values):
    return node(name, "Placeholder", dtype=f"type: DT_{dtype}", **values)


def unary(name, *inputs, op="Neg", **values):
    return node(name, op, *inputs, T=FLOAT, **values)


def const(name, content="float_val: 1", shape=(), dtype="FLOAT", **values):
    dims = " ".join(f"dim {{ size: {size} }}" for size in shape)
    tensor = f"tensor {{ dtype: DT_{dtype} tensor_shape {{ {dims} }} {content} }}"
    return node(name, "Const", dtype=f"type: DT_{dtype}", value=tensor, **values)


def call(name, callee, *inputs, **values):
    """Of a function from one float to one float."""
    floats = f"list {{ {FLOAT} }}"
    return node(
        name, "PartitionedCall", *inputs, Tin=floats, Tout=floats,
        f=f'func {{ name: "{callee}" }}', **values,
    )  # fmt: skip


def function(name, body, result, rest="", signature=""):
    """From the float `x` to the float `y`."""
    arguments = f'input_arg {{ name: "x" {FLOAT} }} output_arg {{ name: "y" {FLOAT} }}'
    nodes = body.replace("node {", "node_def {")
    returned = f'ret {{ key: "y" value: "{result}" }}' if result else ""
    head = f'signature {{ name: "{name}" {arguments} {signature} }}'
    return f"function {{ {head} {nodes} {returned} {rest} }}"


def library(*functions):
    return f"library {{ {' '.join(functions)} }}"


def binary(text):
    return graphtool.to_bytes(graphtool.load(text.encode()))
