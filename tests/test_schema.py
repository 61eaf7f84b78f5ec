import pytest

from tests.support.cli import ROOT, shell
from tests.support.judge import tf


def test_vendored_files_are_what_the_pinned_release_gives():
    from protos.vendor import generate

    assert f"=={tf.__version__};" in (ROOT / "pyproject.toml").read_text()
    files = (path for path in (ROOT / "protos" / "tensorflow").rglob("*") if path.is_file())
    assert {p.relative_to(ROOT / "protos").as_posix(): p.read_text() for p in files} == generate()


def test_compiled_schema_has_tensorflows_fields():
    from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

    from graphtool.proto import schema

    def facts(field):
        enum = field.enum_type and {value.name: value.number for value in field.enum_type.values}
        return field.name, field.type, field.is_repeated, field.is_packed, field.has_presence, enum

    pending, seen = [(schema.SavedModel.DESCRIPTOR, SavedModel.DESCRIPTOR)], set()
    while pending:
        ours, theirs = pending.pop()
        seen.add(ours.full_name)
        assert {f.number: facts(f) for f in ours.fields} == {
            f.number: facts(f) for f in theirs.fields
        }
        for field in ours.fields:
            if field.message_type and field.message_type.full_name not in seen:
                pending.append(
                    (field.message_type, theirs.fields_by_number[field.number].message_type)
                )
    assert {"tensorflow.GraphDef", "tensorflow.NodeDef", "tensorflow.TensorProto"} <= seen


@pytest.mark.parametrize(
    "order", ["graphtool.io.load, tensorflow", "tensorflow, graphtool.io.load"]
)
def test_imports_beside_tensorflow(order):
    program = (
        f"import {order}; data = graphtool.to_bytes(graphtool.load('examples/classifier.pbtxt'));"
        "print(tensorflow.compat.v1.GraphDef.FromString(data).node[0].name)"
    )
    assert shell(f'python -c "{program}"', cwd=ROOT).text == "features\n"
