"""A teacher's episodes, as time steps and as the transitions of a replay."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from a3c.data.replay import Transitions
from a3c.envs.observations import TimeStep
from a3c.envs.recorded import masks_in
from a3c.networks.preprocessor import Preprocessor


class Demonstrations:
    """A view of the records that `envs/recorded.py` describes."""

    def __init__(self, records: NDArray[Any], preprocessor: Preprocessor) -> None:
        self.records, self.preprocessor, self._template = records, preprocessor, preprocessor.timestep(1)

    def draw_steps(self, count: int, random: np.random.Generator) -> NDArray[np.intp]:
        """The places of observations on which the teacher acted, each as likely as any other."""
        places = random.integers(len(self.records), size=count)
        while (last := self.records["last"][places]).any():
            places[last] = random.integers(len(self.records), size=last.sum())
        return places

    def timestep(self, places: NDArray[np.intp]) -> TimeStep:
        template, now = self._template, self.records[places]

        def observation(records: NDArray[Any]) -> list[NDArray[Any]]:
            return [records[f"part {index}"].astype(part.dtype) for index, part in enumerate(template.parts)]

        previous = observation(self.records[places - 1]) if template.previous_observation else []
        first = self.records["last"][places - 1]
        rest = now["action"].astype(np.float32), now["reward"], first, masks_in(now, template)
        return template.holding([*observation(now), *previous, *rest])

    def transitions(self, starts: NDArray[np.intp], layout: Transitions) -> NDArray[Any]:
        """The rows that a sampler would have written for the steps at `starts`."""
        records, rows = self.records, np.zeros(len(starts), layout.row)
        ends = starts.copy()
        for step in range(layout.n_step):
            going = ~records["last"][ends]
            ends += going
            rows["rewards"][:, step] = records["reward"][ends] * going
        layout.write(rows, "before", self.timestep(starts))
        layout.write(rows, "after", self.timestep(ends))
        rows["action"], rows["steps"] = records["action"][starts + 1], ends - starts
        rows["terminated"] = records["terminated"][ends]
        return rows
