import numpy as np
import pytest
import torch
from fakes import Clock, Spaces
from gymnasium.spaces import Box
from support import ROOT, bare_worker, collect, read_json, train_inline

import a3c


def test_the_slots_hold_the_last_inputs_two_running_means_and_the_first_input():
    with bare_worker(lambda: Spaces(Box(-1, 1, (1,)))) as worker:
        traces = worker.loop.model.traces
    inputs, state = np.arange(1.0, 7), torch.zeros(1, traces.state_size)
    for value in inputs:
        state = traces.step(torch.tensor([[value]], dtype=torch.float32), state)
    means = [inputs[::-1] @ (1 - 1 / span) ** np.arange(6) / span for span in (8, 64)]
    assert (state.view(-1, 2)[:, 0] / 0.25).tolist() == pytest.approx([6, 5, 4, 3, *means, 1])


def test_the_traces_that_acting_left_are_those_of_the_whole_sequences():
    with bare_worker(lambda index: Clock(3 + index), a3c.A3C(rollout_length=7)) as worker:
        worker.turn()
        model, rollout = worker.loop.model, collect(worker.loop)
    assert rollout.state.any() and rollout.first[1:].any()
    for features in (rollout._features, rollout._features._replace(traces=None)):
        torch.testing.assert_close(
            model.unroll(features, rollout.state, rollout.first), (rollout.outputs, rollout.values)
        )


def test_traces_of_images_are_refused(tmp_path):
    with pytest.raises(a3c.ConfigError, match="takes no images"):
        train_inline(lambda: Spaces(Box(0, 255, (24, 24, 1), np.uint8)), network=a3c.Network(core="traces"))
    assert not list(tmp_path.iterdir())


def test_init_from_keeps_the_network_of_a_run_from_before_there_were_traces():
    donor = ROOT / "tests/formats/1-a3c-cartpole"
    result = train_inline("CartPole-v1", init_from=donor, steps=8)
    assert read_json(result.run_dir, "config")["model"]["network"] == read_json(donor, "config")["model"]["network"]
    observation = [0.1, 0.2, 0.0, -0.1]
    assert result.policy.probabilities(observation).tolist() == a3c.load(donor).probabilities(observation).tolist()
