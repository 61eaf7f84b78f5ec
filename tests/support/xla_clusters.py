"""Records TensorFlow's own auto-clustering of corpus graphs. Its flags are read once per process."""

import json
import os
import sys
from pathlib import Path


def main(folder):
    os.environ["TF_DUMP_GRAPH_PREFIX"] = str(folder)
    os.environ["TF_XLA_FLAGS"] = (
        "--tf_xla_auto_jit=2 --tf_xla_cpu_global_jit --tf_xla_clustering_debug "
        "--tf_xla_always_defer_compilation"
    )
    from tests.support import corpus, models
    from tests.support.judge import as_def, nodes, run

    cases = {}
    for row in corpus.ROWS:
        is_plain = row["kind"] in corpus.GRAPH_DEFS and row["features"] in ("", "colocation")
        if not (is_plain and corpus.imports(row) and int(row["nodes"]) > 8):
            continue
        if not (model := models.runnable(row["path"])):
            continue
        for dump in folder.glob("*.pbtxt"):
            dump.unlink()
        original, runs = model
        run(original, runs[-1:])
        clusters = {}
        for dump in folder.glob("mark_for_compilation*.pbtxt"):
            if "annotated" not in dump.name and "before" not in dump.name:
                for node in as_def(dump.read_text()).node:
                    if "_XlaCluster" in node.attr and node.name in nodes(original):
                        clusters.setdefault(node.attr["_XlaCluster"].s, []).append(node.name)
        if clusters:
            cases[row["path"]] = runs[-1][0][0], list(clusters.values())
    (folder / "cases.json").write_text(json.dumps(cases))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
