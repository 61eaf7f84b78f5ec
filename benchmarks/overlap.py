"""`python -m benchmarks.overlap` times a loop in TensorFlow, before and after control-to-data.

The loop has two chains of slow updates, each on its own variable. One is slow in even iterations
and the other in odd ones, so they gain only if iterations can overlap.
"""

import statistics
import time

from tests.support.judge import apply, assign, building, config, handle, imported, read, tf, v1

SIZE, ITERATIONS = 500, 20


def program(is_uneven):
    def update(variable, i, parity):
        value = read(variable, "read")
        rows = tf.where(tf.equal(i % 2, parity), SIZE, 1) if is_uneven else SIZE
        assign(variable, value + tf.reduce_mean(tf.sin(tf.matmul(value[:rows], value))), "write")

    @tf.function(autograph=False)
    def loop():
        def body(i):
            update(a, i, 0), update(b, i, 1)
            return [i + 1]

        return tf.while_loop(lambda i: i < ITERATIONS, body, [0])[0]

    with building() as graph:
        a, b = (handle(name, shape=[SIZE, SIZE]) for name in "ab")
        tf.group(
            [assign(variable, tf.ones([SIZE, SIZE]), "set") for variable in (a, b)], name="init"
        )
        tf.identity(loop(), name="y")
    return graph


def milliseconds(*graphs):
    sessions = [
        v1.Session(graph=imported(graph), config=config("default", threads=2)) for graph in graphs
    ]
    times = [[] for _ in graphs]
    for _ in range(15):
        for session, own in zip(sessions, times, strict=True):
            session.run("init")
            start = time.perf_counter()
            session.run("y:0")
            own.append(time.perf_counter() - start)
    return [statistics.median(own) * 1000 for own in times]


if __name__ == "__main__":
    tf.config.threading.set_intra_op_parallelism_threads(1)  # Or one product would fill both cores.
    print("| Loop | Before | After `control-to-data` | Gain |\n|---|---|---|---|")
    for title, graph in (
        ("Chains slow in turn", apply(program(is_uneven=True), "inline")),
        ("Chains slow in turn, inside a call", program(is_uneven=True)),
        ("Chains equally slow", apply(program(is_uneven=False), "inline")),
    ):
        before, later = milliseconds(graph, apply(graph, "control-to-data"))
        print(f"| {title} | {before:.0f} ms | {later:.0f} ms | {before / later:.1f}x |")
