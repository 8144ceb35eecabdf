"""A run's demonstrations, from what the user gave to what the run starts with."""

import os
from typing import Any

import numpy as np
from numpy.typing import NDArray

from a3c.agents.cloning import clone
from a3c.agents.warmup import is_informative
from a3c.data.demonstrations import Demonstrations
from a3c.data.playback import fit_normalizer
from a3c.data.teacher import Teacher, digest_of
from a3c.envs.recorded import record_type, records_of
from a3c.errors import ConfigError
from a3c.files import replacing, user_path
from a3c.hogwild.arrays import SharedArray
from a3c.loggers.terminal import TerminalLogger
from a3c.networks.spec import OnPolicyModel
from a3c.policy import Policy
from a3c.runtime import limits, process_state
from a3c.runtime.plan import Plan
from a3c.storage.episode_files import EpisodeFile
from a3c.storage.run_folder import RunFolder

_UNUSED = (
    "The demonstrations are not used: they hold no positive reward, no termination, and no cost but that of acting. "
    "Give episodes in which the teacher succeeds, with the env's own rewards."
)

# In steps. A clone is as exact as its inputs, so the run's own steps must shift the normaliser only slowly.
_CLONE_WEIGHT = 500_000


class Teaching:
    """A run draws on its demonstrations throughout, so it has them in shared memory, and in its folder."""

    def __init__(self, plan: Plan, given: object, resumed: RunFolder | None, stored: dict[str, Any] | None) -> None:
        """`stored` is what the config.json of a `resumed` run says of its demonstrations."""
        self._plan, self._template, self._is_given = plan, plan.spec.preprocessor().timestep(1), given is not None
        self._masks = plan.spec.interface.masked and not self._template.mask_parts
        self.teacher = Teacher(**stored) if stored else None
        self.shared: SharedArray | None = None
        self.notes: list[str] = []
        if isinstance(given, str | os.PathLike):
            given = EpisodeFile(user_path(given), plan.spec.interface)
        if given is not None:
            records = records_of(given, self._template, self._masks, bool(plan.agent.replay), self._zeros)
            teacher = Teacher.of(records) if is_informative(records) else None
            if resumed and teacher != self.teacher:
                raise ConfigError(
                    "these are not the demonstrations that this run started with. "
                    "Leave them out, or train a new run with init_from."
                )
            self.teacher = teacher
            if not teacher:  # imitating one that never found a reward would only hold back the search
                self.shared, self.notes = None, [_UNUSED]
        elif resumed and self.teacher:
            self._load(resumed, self.teacher)

    def prepare(self, policy: Policy) -> None:
        """Before a run's first step. An off-policy run's learners do their own pretraining."""
        if not (self.shared and (teacher := self.teacher)):
            return
        plan, config = self._plan, self._plan.agent.config
        if not plan.run.quiet:
            size = f"{teacher.steps:,} steps, mean return {teacher.mean_return:.4g}"
            TerminalLogger().say(f"Learning from {teacher.episodes:,} demonstrations ({size})")
        demonstrations = Demonstrations(self.shared.array, policy._preprocessor)
        random = np.random.default_rng(seeds := np.random.SeedSequence([plan.run.seed, 1]))
        with process_state.preserved():
            process_state.prepare(seeds, policy._device)
            if isinstance(policy._model, OnPolicyModel):
                fit_normalizer(demonstrations, _CLONE_WEIGHT, config, random)
                clone(policy._model, demonstrations, teacher, config, random)
            else:
                fit_normalizer(demonstrations, teacher.steps, config, random)

    def save(self, folder: RunFolder) -> None:
        if self.shared and self._is_given:
            with replacing(folder.demonstrations) as file:
                file.write(self.shared.array.view(np.uint8).data)

    def _load(self, folder: RunFolder, teacher: Teacher) -> None:
        records = self._zeros(teacher.steps + teacher.episodes, record_type(self._template, self._masks))
        try:
            with folder.demonstrations.open("rb") as file:
                file.readinto(records.view(np.uint8).data)
            whole = digest_of(records) == teacher.digest
        except OSError:
            whole = False
        if not whole:
            raise ConfigError(f"{folder.demonstrations} is missing or damaged. Pass the run's demonstrations again.")

    def _zeros(self, count: int, record: np.dtype[Any]) -> NDArray[Any]:
        limits.check_resources(self._plan, demonstrations=count * record.itemsize)
        self.shared = SharedArray((count,), record)
        return self.shared.array
