"""The short form of `python -m fuzzing`."""

from random import Random

import pytest

from fuzzing import TARGETS


@pytest.mark.parametrize("name", TARGETS)
def test_damaged_input_meets_only_the_parsers_own_refusal(name):
    for seed in range(200):
        print(f"python -m fuzzing {name} --seed {seed}")
        TARGETS[name](Random(seed))


@pytest.mark.parametrize("seed", [10089177, 10214961])
def test_a_stray_batch_that_takes_a_synced_offset_is_not_served(seed):
    TARGETS["segments"](Random(seed))
