"""Real learning, on the inline back end so that each result is the same every time."""

import pytest
import torch
from support import checkpoint, column, read_json, rows, train_inline

import a3c
from envs.endless_reward import EndlessReward
from envs.masked_choice import MaskedChoice


@pytest.mark.slow
def test_cartpole_reaches_its_presets_target():
    result = train_inline("CartPole-v1", workers=2)
    assert result.stop_reason == "target" and result.mean_return >= 475


@pytest.mark.slow
def test_taxi_is_learned_with_its_masks():
    assert train_inline("Taxi-v4", target_return=1).stop_reason == "target"


@pytest.mark.slow
def test_a_masked_choice_is_learned():
    assert a3c.evaluate(train_inline(MaskedChoice, steps=30_000).policy).mean >= 0.9 * MaskedChoice.optimum


@pytest.mark.slow
def test_a_time_limit_is_not_valued_as_an_end():
    config, network = a3c.A3C(gamma=0.9), a3c.Network(core=None)
    result = train_inline(EndlessReward, config, network=network, env_kwargs={"limit": 4}, steps=40_000)
    assert result.policy.value([1]) == pytest.approx(10, abs=0.5)


@pytest.mark.slow
def test_a_seed_gives_the_same_inline_run_bit_for_bit():
    def run(seed):
        folder = train_inline("CartPole-v1", seed=seed, workers=2, steps=12_000, eval_every="auto").run_dir
        logs = [[{**row, "seconds": 0} for row in rows(folder, name)] for name in ("episodes", "evaluations")]
        return logs, {key: checkpoint(folder)[key] for key in ("weights", "normalizer")}

    (logs, state), (same_logs, same_state), (other_logs, _) = run(5), run(5), run(6)
    assert logs == same_logs != other_logs and len(logs[1]) == 2
    torch.testing.assert_close(state, same_state, rtol=0, atol=0)


def test_schedules_fall_to_their_floor_and_stay():
    config = a3c.A3C(learning_rate=0.01, learning_rate_floor=0.2, rollout_length=16, target_kl=0)
    folder = train_inline("CartPole-v1", config, steps=1280, schedule_steps=1280).run_dir
    assert column(folder, "learning_rate", "metrics") == pytest.approx([0.01 * (1 - 0.08 * n) for n in range(1, 11)])
    a3c.resume(folder, steps=2560, quiet=True)
    assert column(folder, "learning_rate", "metrics")[-1] == pytest.approx(0.002)
    assert read_json(folder, "config")["run"]["schedule_steps"] == 1280
