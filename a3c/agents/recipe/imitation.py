"""Imitation beside the policy gradient (Rajeswaran et al. 2018), in a run with demonstrations. The loss gains

    imitation_coefficient * weight * -log pi(the teacher's action), on steps of the demonstrations.

Without it, the noise of the first updates would undo the clone that the run starts from. The weight falls as the
teacher is matched: see data/teacher.py.
"""

import torch

from a3c.agents.losses import imitation_loss
from a3c.agents.recipe.addition import Addition
from a3c.data.playback import Lessons
from a3c.data.rollout import Rollout, select

_SEQUENCES, _UPDATES_A_ROLLOUT = 8, 16


class Imitation(Addition):
    setting = "imitation_coefficient"
    _updates = 0
    _lessons: Lessons
    _rollout: Rollout

    def gradients(self) -> None:
        context, model = self.context, self.model
        if not (context.teacher and context.demonstrations):
            return
        weight = self.config.imitation_coefficient * context.teacher.imitation_weight(context.shared)
        self.metrics["imitation_weight"] = weight
        if not weight:
            return
        if not self._updates:
            self._lessons = Lessons(context.demonstrations, model, self.config.gamma, context.random, context.device)
        if self._updates % _UPDATES_A_ROLLOUT == 0:
            context.demonstrations.preprocessor.normalizer.set(context.shared.moments.merged())
            self._rollout = self._lessons.rollout()
        self._updates += 1
        drawn = context.random.permutation(len(self._rollout.state))[:_SEQUENCES]
        shown = select(self._rollout, torch.from_numpy(drawn).to(context.device))
        outputs = model.unroll(shown._features, shown.state, shown.first)[0]
        (weight * imitation_loss(model.distribution, outputs, shown.actions, shown.masks)).backward()
