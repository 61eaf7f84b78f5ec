"""TensorFlow's protobuf messages, and the wire format beneath them."""

import os


def compiled(name: str) -> str:
    """The path of a file that the build compiled from `protos/`."""
    return os.path.join(os.path.dirname(__file__), f"{name}.bin")


def read_compiled(name: str) -> bytes:
    with open(compiled(name), "rb") as file:
        return file.read()
