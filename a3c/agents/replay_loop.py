"""A3C with a replay: the push on each rollout is followed by some on older ones, all corrected with V-trace."""

from dataclasses import replace

import torch

from a3c.agents.base import Context
from a3c.agents.losses import importance_weights
from a3c.agents.on_policy import OnPolicyAgent, OnPolicyLoop
from a3c.config.algorithms import A3C
from a3c.data.actor import Actor
from a3c.data.rollout import Rollout
from a3c.data.sequences import Places, SequenceReplay
from a3c.networks.spec import OnPolicyModel


class ReplayLoop(OnPolicyLoop):
    config: A3C

    def __init__(self, agent: OnPolicyAgent[A3C], context: Context, model: OnPolicyModel, actor: Actor) -> None:
        super().__init__(agent, context, model, actor)
        sequences = self.config.replay_size // (context.workers * self.config.rollout_length)
        self._replay = SequenceReplay(max(sequences, actor.envs.count), context.random, self._unpacker)

    def learn(self, rollout: Rollout) -> None:
        rollout = self._scored(rollout)
        self._learn_from(self._replay.add(rollout), rollout, replayed=False)
        for _ in range(self.config.replays):
            self._learn_from(*self._replay.draw(), replayed=True)

    def _learn_from(self, places: Places, rollout: Rollout, replayed: bool) -> None:
        """Values and importance weights are those of the newest network. A built-in loss shares the pass for them."""
        model, built_in = self.model, self.agent.custom_worker is None
        self.store.pull(model)
        model.set_training(built_in)
        with torch.set_grad_enabled(built_in):
            outputs, values = model.unroll(rollout._features, rollout.state, rollout.first)
        scores = model.distribution.score(outputs.detach(), rollout.actions, rollout.masks)[0]
        rollout = replace(rollout, values=values.detach(), _unrolled=(outputs, values) if built_in else None)
        rollout = self.worker.prepare(rollout)
        weights = importance_weights(scores, rollout.log_probabilities)
        if replayed:  # the value of what followed is out of date, so the last step serves only as the bootstrap
            weights[-1] = 0
        rollout = self.with_advantages(rollout, weights, replayed)
        self._replay.prioritize(places, rollout.advantages)
        model.set_training(True)
        self.push(*self.worker.loss(rollout), replayed)
        model.set_training(False)
