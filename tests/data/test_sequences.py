from collections import Counter

import numpy as np
import pytest
import torch

from a3c.data.rollout import Rollout
from a3c.data.sequences import SequenceReplay
from a3c.networks.preprocessor import Features


def numbered(*numbers, image=None):
    """A rollout of three steps, with each env's number wherever a number fits."""
    values = torch.tensor(numbers).float().expand(3, -1)
    return Rollout(
        **dict.fromkeys(("log_probabilities", "rewards", "discounts", "values", "bootstrap_values"), values),
        **dict.fromkeys(("actions", "outputs"), values[..., None]),
        **dict.fromkeys(("first", "truncated"), values > 3),
        masks=values[..., None] > 4,
        state=values[0, :, None],
        _features=Features(values[..., None], () if image is None else (image,)),
    )


def test_it_holds_the_newest_sequences_whole_and_draws_none_twice():
    replay, drawn = SequenceReplay(5, np.random.default_rng(0), None), set()
    for start in range(0, 8, 2):
        replay.add(numbered(start, start + 1))
    for _ in range(30):
        rollout = replay.draw()[1]
        numbers = rollout.state[:, 0].tolist()
        drawn.update(numbers)
        assert numbers[0] != numbers[1]
        for name, expected in vars(numbered(*numbers)).items():
            torch.testing.assert_close(getattr(rollout, name), expected)
    assert drawn == {3, 4, 5, 6, 7}


def test_draws_follow_the_squared_advantages_and_shun_what_is_not_finite():
    replay = SequenceReplay(9, np.random.default_rng(0), None)
    for number, advantage in enumerate([1, -2, torch.nan, torch.inf]):
        replay.prioritize(replay.add(numbered(number)), torch.full((3, 1), float(advantage)))
    counts = Counter(replay.draw()[1].state.item() for _ in range(1000))
    assert counts.keys() == {0, 1} and counts[1] == pytest.approx(800, abs=40)


@pytest.mark.parametrize("scale", [0, 1e-6, 1, 1e6])
def test_a_picture_of_any_scale_comes_back_within_half_a_level(scale):
    image = scale * torch.randn(3, 1, 4, 5, 2, generator=torch.Generator().manual_seed(0))
    replay = SequenceReplay(1, np.random.default_rng(0), None)
    replay.add(numbered(0, image=image))
    (found,) = replay.draw()[1]._features.images
    assert (found - image).abs().max() <= image.abs().max() / 253
