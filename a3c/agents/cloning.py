"""Behaviour cloning (Pomerleau 1988): what A3C and PPO do with demonstrations before the run's first step."""

import math

import numpy as np
import torch

from a3c.agents.a3c import with_advantages
from a3c.agents.losses import imitation_loss, value_loss
from a3c.agents.recipe.time_limit import bounded_gamma
from a3c.config.algorithms import OnPolicy
from a3c.data.demonstrations import Demonstrations
from a3c.data.playback import ROLLOUT_STEPS, Lessons
from a3c.data.rollout import Rollout
from a3c.data.teacher import Teacher
from a3c.networks.spec import OnPolicyModel

_PASSES, _LEAST_UPDATES, _MOST_UPDATES = 60, 300, 1000
_RATE = 5e-3
# The clone must still explore: no discrete action becomes impossible, and each Gaussian gets this spread.
_BARRIER, _SPREAD = 0.02, 0.4


def clone(
    model: OnPolicyModel,
    demonstrations: Demonstrations,
    teacher: Teacher,
    config: OnPolicy,
    random: np.random.Generator,
) -> None:
    """The actor learns the teacher's actions, and the critic the teacher's values."""
    records, steps, gamma = demonstrations.records, teacher.steps, config.gamma
    if config.adapt_horizon:
        gamma = bounded_gamma(gamma, int(np.count_nonzero(records["last"] & ~records["terminated"])), steps)
    lessons = Lessons(demonstrations, model, gamma, random, torch.device("cpu"), config.rewards)
    updates = min(max(_LEAST_UPDATES, _PASSES * steps // ROLLOUT_STEPS), _MOST_UPDATES)
    optimizer = torch.optim.Adam(model.parameters(), betas=(0.9, 0.99))
    for update in range(updates):
        rollout = with_advantages(lessons.rollout(), gamma, config.gae_lambda)
        model.set_training(True)
        loss = _loss(model, rollout)
        model.set_training(False)
        loss.backward()
        if torch.nn.utils.clip_grad_norm_(model.parameters(), config.max_grad_norm).isfinite():
            optimizer.param_groups[0]["lr"] = _RATE * (1 - update / updates)
            optimizer.step()
        optimizer.zero_grad()
    if model.distribution.reals:
        model.actor.get_parameter("log_std").data.fill_(math.log(_SPREAD))


def _loss(model: OnPolicyModel, rollout: Rollout) -> torch.Tensor:
    outputs, values = model.unroll(rollout._features, rollout.state, rollout.first)
    loss = imitation_loss(model.distribution, outputs, rollout.actions, rollout.masks)
    loss = loss + value_loss(values, rollout.returns)
    if model.distribution.choices:
        loss = loss - _BARRIER * model.distribution.mean_log_probability(outputs, rollout.masks)
    return loss
