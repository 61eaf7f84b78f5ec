"""What is measured, and the targets."""

import os
from typing import NamedTuple


class Workload(NamedTuple):
    kind: str  # A generator in `workloads`, or a path.
    size: int = 0

    def __str__(self):
        if not self.size:
            return "MobileNetV2" if self.kind == "mobilenet" else os.path.basename(self.kind)
        return (
            f"{self.kind}, {self.size} MiB" if self.size == 512 else f"{self.kind}, {self.size:,}"
        )


class Duel(NamedTuple):
    """A command beside TensorFlow's routes to the same result, of which the fastest counts."""

    command: str
    workload: Workload
    peers: tuple
    target: float | None = None  # For the whole process.
    api_target: float | None = 1
    fetch: str = "y"
    suffix: str = ".pb"


PRUNERS = ("transform_tool strip_unused_nodes", "extract_sub_graph")
SMALL, MEDIUM, LARGE = (Workload("residual", size) for size in (1_000, 20_000, 200_000))
NORMS, EXPORT = Workload("norms", 20_000), Workload("mobilenet")
WEIGHTS = [Workload(kind, 512) for kind in ("weights", "float_val", "function_weights")]
DUELS = [
    Duel("prune", SMALL, PRUNERS, 20, None),
    Duel("prune", MEDIUM, PRUNERS, 10, 2),
    Duel("prune", LARGE, PRUNERS, 3, 2),
    Duel("prune", Workload("text", 20_000), PRUNERS, 6, 2),
    *(
        Duel("prune", Workload(kind, 20_000), PRUNERS, 10, 2)
        for kind in ("chain", "fan", "attrs", "functions")
    ),
    *(Duel("prune", workload, PRUNERS, 15, 2) for workload in WEIGHTS),
    Duel("strip-retvals", Workload("retvals", 20_000), ("restore_output_tensor_names",), 10, 2, ""),
    Duel("strip-retvals", Workload("retvals", 200_000), ("restore_output_tensor_names",), 3, 2, ""),
    Duel("convert", MEDIUM, ("text_format",), suffix=".pbtxt"),
    Duel("inline", Workload("functions", 20_000), ("grappler function",)),
    Duel("reduce-control-edges", MEDIUM, ("grappler dependency",), fetch="y,train"),
    Duel(
        "remove-identities",
        MEDIUM,
        ("transform_tool remove_nodes(op=Identity)", "grappler pruning"),
        fetch="y,train",
    ),
    Duel("fold-constants", NORMS, ("transform_tool fold_constants", "grappler constfold")),
    Duel("fold-batch-norms", NORMS, ("transform_tool fold_batch_norms",)),
    Duel(
        "merge-duplicates",
        MEDIUM,
        ("transform_tool merge_duplicate_nodes", "grappler common_subgraph_elimination"),
        fetch="y,train",
    ),
    Duel("strip --devices", MEDIUM, ("transform_tool remove_device",)),
    Duel("set-device --device /cpu:0", MEDIUM, ('transform_tool set_device(device="/cpu:0")',)),
    Duel("add-defaults", MEDIUM, ("transform_tool add_default_attributes",)),
    Duel("info", EXPORT, ("saved_model_cli",), 10, None, ""),
    Duel("freeze simplify", EXPORT, ("convert_variables_to_constants_v2",), 10, 1, ""),
]
_CORPUS_FETCHES = {
    "tensorflow+tfx/estimator/graph.pbtxt": "head/predictions/probabilities",
    "AIZOOTech+FaceMaskDetection/face_mask_detection.pb": "cls_branch_concat_1/concat",
}
if corpus := os.environ.get("GRAPHTOOL_CORPUS"):
    DUELS += (
        Duel("prune", Workload(os.path.join(corpus, path)), ("extract_sub_graph",), 10, None, fetch)
        for path, fetch in _CORPUS_FETCHES.items()
    )

# Each command on a workload that gives it something to do, with its most time beside `prune`.
SCALING = [
    ("prune", "residual", None),
    ("convert", "residual", 1.5),
    ("strip-retvals", "retvals", 1.5),
    ("encapsulate --scope model/stage_*", "residual", 1.5),
    ("info", "residual", 1.5),
    ("cluster", "residual", 3),
    ("inline", "functions", 3),
    ("cluster encapsulate inline", "chain", None),
    ("cluster encapsulate inline", "residual", None),
    *((command, "residual", None) for command in (
        "nodes", "check", "diff {input}", "draw", "to-function --name f", "colocate-splits",
        "reduce-control-edges", "set-device --device /cpu:0", "freeze", "bind --set x=[[1,2,3,4]]",
        "simplify", "remove-identities", "remove-dead-branches",
        "merge-duplicates", "rename --set model=net", "set-shape --set x=?,4",
        "strip --default-attrs", "add-defaults",
    )),
    ("fold-constants", "norms", None),
    ("fold-batch-norms", "norms", None),
    ("from-function --name f0", "functions", None),
    ("reorder-args", "functions", None),
    ("relax-control-edges", "effects", None),
    ("control-to-data", "effects", None),
]  # fmt: skip
