"""TD3 (Fujimoto et al. 2018): twin critics, a smoothed target policy and a delayed actor."""

import torch
from torch import Tensor

from a3c.algorithms.losses import twin_critic_loss
from a3c.algorithms.off_policy import OffPolicyLearner
from a3c.experience.replay import Batch


class TD3Learner(OffPolicyLearner):
    METRICS = ("policy_loss", "value_loss")
    _updates = 0

    def learn(self, batch: Batch) -> dict[str, Tensor]:
        config, model = self.config, self.model
        with torch.no_grad():
            reals = model.outputs(batch.next_inputs, model.target_actor).tanh()
            noise = torch.randn_like(reals).clamp(-2.5, 2.5) * config.target_noise
            values = model.target_critic(model.target_critic.features(batch.next_inputs), (reals + noise).clamp(-1, 1))
            targets = batch.rewards + batch.discounts * values.amin(0).squeeze(-1)
        features = model.critic.features(batch.inputs)
        value = twin_critic_loss(model.critic(features, batch.actions).squeeze(-1), targets)
        value.backward()
        self.push("critic")

        self._updates += 1
        if self._updates % config.policy_delay:
            return {"value_loss": value}
        policy = -model.critic(features.detach(), model.outputs(batch.inputs).tanh(), twins=1, frozen=True).mean()
        policy.backward()
        self.push("actor")
        for part in ("critic", "actor"):
            self.store.blend(f"target_{part}", part, config.tau)
        return {"policy_loss": policy, "value_loss": value}
