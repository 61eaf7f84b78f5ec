"""Random transforms of random graphs. FUZZ_CASES and FUZZ_SEED make a longer or another run."""

import os

import pytest
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st

from tests.fuzz import harness, programs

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
