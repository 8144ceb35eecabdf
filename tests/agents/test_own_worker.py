from dataclasses import dataclass, field, replace

import gymnasium as gym
import pytest
import torch
from fakes import Clock, Dial
from support import all_finite, bare_worker, checkpoint, column, read_json, rows, train_inline

import a3c
from a3c.config.algorithms import ALGORITHMS
from envs.masked_choice import MaskedChoice

both = pytest.mark.parametrize(("algorithm", "base"), [("a3c", a3c.A3CWorker), ("ppo", a3c.PPOWorker)])


def worker_with(base=a3c.A3CWorker, **methods):
    return type("Mine", (base,), methods)


@both
def test_a_subclass_that_changes_nothing_trains_as_the_built_in_worker(algorithm, base):
    env = lambda: gym.wrappers.TimeLimit(MaskedChoice(), 7)  # noqa: E731
    workers = None, worker_with(base), worker_with(base, choose=lambda self, outputs: base.choose(self, outputs))
    plain, *own = (checkpoint(train_inline(env, algorithm, steps=1100, worker=each).run_dir) for each in workers)
    torch.testing.assert_close([each["weights"] for each in own], [plain["weights"]] * 2, rtol=0, atol=0)


def test_a_choose_that_the_worker_sets_on_itself_is_used():
    own = worker_with(__init__=lambda self: setattr(self, "choose", lambda outputs: torch.ones(len(outputs))))
    assert set(column(train_inline(Clock, worker=own, steps=200).run_dir, "return")) == {10}


@both
def test_the_rewards_that_prepare_returns_are_those_that_are_learned(algorithm, base):
    contrary = worker_with(base, prepare=lambda self, rollout: replace(rollout, rewards=-rollout.rewards.double()))
    assert (
        a3c.evaluate(
            train_inline(Clock, ALGORITHMS[algorithm](gamma=0, learning_rate=0.01), worker=contrary, steps=4000).policy
        ).mean
        == 0
    )


def test_a_rollout_has_true_next_observations_and_a_time_limit_outlasts_other_rewards():
    kept = []

    class Keeper(a3c.A3CWorker):
        def prepare(self, rollout):
            kept.append(rollout)
            return replace(rollout, rewards=torch.zeros_like(rollout.rewards))

        def loss(self, rollout):
            kept.append(rollout)
            return super().loss(rollout)

    config = a3c.A3C(rollout_length=4, rewards="raw", gamma=0.5, novelty_coefficient=0)
    network = a3c.Network(normalize_observations=False)
    with bare_worker(lambda: gym.wrappers.TimeLimit(Clock(), 3), config, worker=Keeper, network=network) as worker:
        kept.clear()
        worker.turn(), worker.turn()
    collected, learned = kept[:2]  # which the second turn has not overwritten
    assert collected.observations[:, 0, 1].tolist() == [0, 1, 2, 0]
    assert collected.next_observations[:, 0, 1].tolist() == [1, 2, 3, 1]
    assert collected.rewards.equal(collected.actions[..., 0]) and collected.advantages is None
    assert learned.bootstrap_values[2].all() and not learned.bootstrap_values[:2].any()
    torch.testing.assert_close(learned.returns[2], 0.5 * learned.bootstrap_values[2])


def test_the_envs_get_what_choose_returns_and_it_sees_the_masks():
    assert set(
        column(
            train_inline(Clock, worker=worker_with(choose=lambda self, x: torch.ones(len(x))), steps=200).run_dir,
            "return",
        )
    ) == {10}
    greedy = worker_with(choose=lambda self, outputs: outputs.argmax(-1))
    assert train_inline(MaskedChoice, worker=greedy, steps=200, max_restarts=0).episodes  # it raises at a masked one


def test_new_metrics_become_columns_whenever_they_appear_and_survive_a_resume():
    def reporting(name):
        return worker_with(loss=lambda self, rollout: (a3c.A3CWorker.loss(self, rollout)[0], {name: torch.tensor(3.0)}))

    folder = train_inline(Clock, worker=reporting("env"), steps=300).run_dir
    with pytest.raises(a3c.ConfigError, match=r"Mine.*worker="):
        a3c.resume(folder, env=Clock, steps=600)
    a3c.resume(folder, env=Clock, worker=reporting("=a,b"), steps=600, quiet=True)
    assert [(row["env"], row["'=a,b"]) for row in rows(folder, "metrics")] == [("3.0", ""), ("", "3.0")]
    assert max(column(folder, "env_share", "metrics")) < 1


@both
@pytest.mark.parametrize(
    "spoil", [lambda loss: loss * torch.nan, lambda loss: loss + torch.inf, lambda loss: (0 * loss).sqrt()]
)
def test_a_loss_that_is_never_finite_fails_the_run_early_and_spoils_no_weight(algorithm, base, spoil):
    spoiled = worker_with(base, loss=lambda self, rollout: (spoil(base.loss(self, rollout)[0]), {}))
    start = train_inline(Clock, algorithm, worker=spoiled, steps=1)
    with pytest.raises(a3c.Error, match=r"all dropped.*not finite"):
        train_inline(Clock, algorithm, worker=spoiled, steps=10**6, rollout_length=4, run_dir="run")
    torch.testing.assert_close(checkpoint("run")["weights"], checkpoint(start.run_dir)["weights"], rtol=0, atol=0)
    assert all_finite(checkpoint("run")) and checkpoint("run")["steps"] < 10**5


@pytest.mark.parametrize(
    ("returned", "message"),
    [
        (lambda values: (values, {}), r"loss of shape \[3, 2\]. Return a scalar"),
        (lambda values: values.mean(), "a scalar tensor and a dict"),
        (lambda values: (values.mean().detach(), {}), "without a gradient"),
        (lambda values: (values.mean(), {"all": values}), "'all' of shape"),
        (lambda values: (values.mean(), {"step": 1}), "metric 'step'"),
    ],
)
def test_a_wrong_loss_is_refused_before_anything_starts(returned, message, tmp_path):
    with pytest.raises(a3c.ConfigError, match=message):
        train_inline(Clock, worker=worker_with(loss=lambda self, rollout: returned(self.unroll(rollout)[1])))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        ({"choose": lambda self, outputs: outputs}, r"shape \[8, 50\]. Return a tensor of shape \[8, 1\]"),
        ({"choose": lambda self, outputs: torch.full((8,), 50)}, r"indices from 0 to below \[50\]"),
        ({"choose": lambda self, outputs: outputs.argmin(-1)}, "masked action"),
        ({"prepare": lambda self, rollout: None}, "Return the rollout"),
        ({"prepare": lambda self, rollout: replace(rollout, rewards=rollout.actions)}, r"Keep the shape \[32, 8\]"),
        ({"prepare": lambda self, rollout: replace(rollout, observations=-rollout.observations)}, "acted on"),
    ],
)
def test_a_wrong_choice_or_rollout_ends_the_run_with_what_was_expected(methods, message):
    with pytest.raises(a3c.ConfigError, match=message):
        train_inline(MaskedChoice, worker=worker_with(**methods), steps=300)


@pytest.mark.parametrize(
    ("algorithm", "message"), [("ppo", "no subclass of a3c.PPOWorker"), ("td3", "takes no worker")]
)
def test_a_worker_of_another_algorithm_is_refused(algorithm, message):
    with pytest.raises(a3c.ConfigError, match=message):
        train_inline(Dial, algorithm, worker=worker_with())


class Bare(a3c.PPO):
    gamma = 0.5
    shape: tuple = (1, "a")


@dataclass(frozen=True)
class Decorated(a3c.PPO):
    gamma: float = 0.5
    shape: tuple = field(default_factory=lambda: (1, "a"))


@pytest.mark.parametrize("kind", [Bare, Decorated])
def test_a_config_subclass_keeps_its_defaults_and_is_the_workers_config_also_after_a_resume(kind):
    seen = []
    telling = worker_with(a3c.PPOWorker, prepare=lambda self, rollout: seen.append(self.config) or rollout)
    folder = train_inline("CartPole-v1", kind(epochs=1), worker=telling, steps=600).run_dir
    a3c.resume(folder, worker=telling, steps=1200, quiet=True)
    assert len(seen) == 2 and seen[0] == seen[1] and type(seen[1]) is kind
    assert (seen[1].gamma, seen[1].shape, seen[1].epochs, seen[1].clip_range) == (0.5, (1, "a"), 1, 0.3)
    stored = read_json(folder, "config")["model"]["algorithm"]
    assert stored.pop("name") == "ppo"
    stored["subclass"]["name"] = "Undefined"
    assert a3c.PPO.from_data(stored).values() == seen[0].values()


def test_a_config_subclass_is_checked_as_its_base_is():
    for mistake, message in (({"gamma": 2}, "at most 1"), ({"shap": 1}, "'shape'"), ({"shape": print}, "cannot hold")):
        with pytest.raises(a3c.ConfigError, match=message):
            Bare(**mistake)
