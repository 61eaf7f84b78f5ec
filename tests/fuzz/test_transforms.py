"""Random transforms of random graphs. FUZZ_CASES and FUZZ_SEED make a longer or another run."""

import os

import pytest
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st
from hypothesis.errors import Flaky

from tests.fuzz import harness, programs
from tests.support.judge import tf

SHARDS = 4
CASES = int(os.environ.get("FUZZ_CASES", "600"))
SEED = int(os.environ.get("FUZZ_SEED", "0"))


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    prefix = str(tmp_path_factory.mktemp("checkpoint") / "model")
    harness.write_checkpoint(prefix)
    return prefix


def fuzz(checkpoint, cases, number, phases=(Phase.generate, Phase.shrink)):
    @seed(number)
    @settings(
        max_examples=cases, deadline=None, database=None, phases=phases,
        suppress_health_check=list(HealthCheck), report_multiple_bugs=False,
    )  # fmt: skip
    @given(st.data())
    def case(data):
        harness.one_case(programs.Choices(data.conjecture_data.draw), checkpoint)

    case()


@pytest.mark.parametrize("shard", range(SHARDS))
def test_random_transforms_keep_the_promises(checkpoint, shard):
    harness.OUTCOMES.clear()
    fuzz(checkpoint, CASES // SHARDS, SEED * SHARDS + shard)
    print(dict(harness.OUTCOMES))
    assert harness.OUTCOMES["refusals"] < harness.OUTCOMES["cases"]


# What to replace, by what, and the transform that then goes wrong.
PLANTED = {
    "effects do not conflict": (
        "analysis.conflicts.Conflicts.of",
        lambda *_: 0,
        "relax_control_edges",
    ),
    "no wait matters": ("analysis.waits.Guards.orders_effects", lambda *_: False, "inline"),
    "a Merge is like any node": ("analysis.branches.MERGES", (), "remove_dead_branches"),
    "constants are equal": (
        "transforms.merge_duplicates._by_value",
        lambda _: 0,
        "merge_duplicates",
    ),
    "order follows the file": ("ir.order.sorted_by_name", list, "add_defaults"),
}


@pytest.mark.parametrize("bug", PLANTED)
def test_the_harness_finds_a_planted_bug(checkpoint, monkeypatch, bug):
    target, replacement, transform = PLANTED[bug]
    monkeypatch.setattr(f"graphtool.{target}", replacement)
    monkeypatch.setattr(harness, "steps", lambda *_: [(transform, {})])
    with pytest.raises((AssertionError, tf.errors.OpError, Flaky)):
        fuzz(checkpoint, 1500, 0, phases=[Phase.generate])
