"""Every message class, made on first use. The build writes their types to `schema.pyi`.

The pool is private, so that TensorFlow can be imported in the same process.
"""

from functools import cache

from google.protobuf import descriptor_pool, message_factory
from google.protobuf.message import Message

from graphtool.proto import read_compiled, wire

_pool = descriptor_pool.DescriptorPool()


@cache
def _add(descriptor_set: str) -> None:
    for file in wire.fields(read_compiled(descriptor_set)):
        _pool.AddSerializedFile(bytes(file.payload))


def __getattr__(name: str) -> type[Message]:
    if not name.startswith("_"):
        for descriptor_set in ("graph", "all"):  # Most jobs never need the SavedModel schema.
            _add(descriptor_set)
            try:
                descriptor = _pool.FindMessageTypeByName(f"tensorflow.{name}")
            except KeyError:
                continue
            message_class = globals()[name] = message_factory.GetMessageClass(descriptor)
            return message_class
    raise AttributeError(name)
