"""Playing a batch of envs with the policy, and cutting what happens into rollouts."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from a3c.data.rollout import Rollout, observed
from a3c.data.runner import EnvRunner
from a3c.networks.custom import Unpacker
from a3c.networks.numpy_policy import for_acting
from a3c.networks.preprocessor import Features
from a3c.networks.spec import OnPolicyModel

Choose = Callable[[NDArray[np.float32]], NDArray[np.float32]]  # from the outputs of some envs to their actions
Place = tuple[Any, Any]  # an index into buffers [T, columns, ...]: times and columns


class _InStep:
    """The layout of the buffers when all B envs step together: env b fills column b."""

    def __init__(self, length: int, count: int) -> None:
        self.columns, self.ready, self._length, self._time = count, False, length, 0

    def place(self, envs: Any) -> Place:
        return self._time, envs

    def advance(self, envs: Any) -> Any:
        """Returns whether each of these envs has now filled its column, or one flag for all."""
        self._time = (self._time + 1) % self._length
        self.ready = self._time == 0
        return self.ready

    def take(self) -> NDArray[np.intp] | None:
        """The columns of the next rollout; None for all."""
        self.ready = False
        return None


class _OwnPace:
    """The layout when envs step at different times: each fills a column, and then takes a free one.

    The first B full columns are a rollout. So a rollout has no gaps, and a loss needs no mask. The weights may change
    while a column fills, so each step keeps the outputs of the policy that took it.
    """

    def __init__(self, length: int, count: int) -> None:
        self.columns, self._length = 3 * count, length  # one for each env, and fewer than two rollouts of full ones
        self._times, self._filling = np.zeros(count, np.intp), np.arange(count)
        self._full, self._free = list[int](), list(range(count, 3 * count))

    @property
    def ready(self) -> bool:
        return len(self._full) >= len(self._times)

    def place(self, envs: Any) -> Place:
        return self._times[envs], self._filling[envs]

    def advance(self, envs: Any) -> Any:
        self._times[envs] = (self._times[envs] + 1) % self._length
        full = self._times[envs] == 0
        if filled := self._filling[envs[full]].tolist():
            self._full += filled
            self._filling[envs[full]], self._free = self._free[: len(filled)], self._free[len(filled) :]
        return full

    def take(self) -> NDArray[np.intp]:
        taken, self._full = self._full[: len(self._times)], self._full[len(self._times) :]
        self._free += taken
        return np.array(taken)


class Collector:
    """Collects rollouts into buffers, which it reuses. A user's worker gets copies, with nested observations."""

    def __init__(
        self, runner: EnvRunner, model: OnPolicyModel, length: int, gamma: float, unpacker: Unpacker | None
    ) -> None:
        """`unpacker` is given for a user's worker."""
        self._runner, self._model, self._gamma, self._unpacker = runner, model, gamma, unpacker
        self._acting, codec, count = for_acting(model), runner.preprocessor.actions, runner.envs.count
        self._layout = _InStep(length, count) if runner.envs.lockstep else _OwnPace(length, count)
        self._state = np.zeros((count, model.state_size), np.float32)  # each env's memory, now
        shape = length, self._layout.columns
        self._states = np.zeros((*shape, model.state_size), np.float32)  # and before each step
        self._inputs = runner.preprocessor.zeros(*shape)
        self._next_inputs = runner.preprocessor.zeros(*shape) if unpacker else []
        self._first, self._terminated, self._truncated = np.zeros((3, *shape), bool)
        self._values, self._bootstrap = np.zeros((2, *shape), np.float32)
        self._rewards, self._acting_gave_values = np.zeros(shape), False
        self._masks = np.ones((*shape, codec.options), bool)
        self._actions = np.zeros((*shape, codec.width), np.float32)
        self._outputs = np.zeros((*shape, codec.options + 2 * codec.reals), np.float32)

    @torch.no_grad()
    def collect(self, choose: Choose) -> Rollout | None:
        """The next rollout of the model as it is now; None if the run stops first."""
        runner = self._runner
        runner.monitor.enter("acting")
        while not self._layout.ready:
            if runner.monitor.stopping():
                return None
            envs = runner.gather()
            runner.step(self._act(envs, choose) if len(runner.timestep.first) else self._actions[0, :0])
            self._record(runner.stepped)
            runner.restart()
        runner.exchange_statistics()
        return self._rollout(self._layout.take())

    def _act(self, envs: Any, choose: Choose) -> NDArray[np.float32]:
        runner, at = self._runner, self._layout.place(envs)
        inputs, state = runner.preprocessor(runner.timestep), self._state[envs]
        _write(self._inputs, at, inputs)
        self._states[at], self._first[at] = state, runner.timestep.first
        outputs, values, self._state[envs] = self._acting.act(inputs, state)
        if values is not None:
            self._values[at], self._acting_gave_values = values, True
        if runner.timestep.masked:
            self._masks[at] = runner.timestep.mask
        self._outputs[at] = outputs
        self._actions[at] = actions = choose(outputs)
        return actions

    def _tensor(self, array: NDArray[Any]) -> Tensor:
        return torch.as_tensor(array, device=self._runner.device)

    def _record(self, envs: Any) -> None:
        """Stores the rewards and ends of these envs' step, and the next value where a rollout or time limit cuts it."""
        runner, batch, at = self._runner, self._runner.envs, self._layout.place(envs)
        self._terminated[at] = terminated = (batch.terminated | batch.life_lost)[envs]
        self._truncated[at], self._rewards[at], self._bootstrap[at] = batch.truncated[envs], batch.rewards[envs], 0
        if self._next_inputs:
            _write(self._next_inputs, at, runner.preprocessor(batch.timestep.take(envs)))
        full = self._layout.advance(envs)
        if (runner.ended or full is not False) and (cut_off := (batch.truncated[envs] | full) & ~terminated).any():
            rows = np.arange(batch.count)[envs][cut_off]
            values = np.zeros(len(cut_off), np.float32)
            values[cut_off] = self._acting.value(runner.preprocessor(batch.timestep.take(rows)), self._state[rows])
            self._bootstrap[at] = values
        if runner.ended and self._model.state_size:
            self._state[runner.ended] = 0

    def _rollout(self, columns: NDArray[np.intp] | None) -> Rollout:
        runner, model = self._runner, self._model

        def taken(buffer: NDArray[Any]) -> NDArray[Any]:
            return buffer.take(columns, 1) if columns is not None else buffer.copy() if self._unpacker else buffer

        def tensor(buffer: NDArray[Any]) -> Tensor:
            return self._tensor(taken(buffer))

        inputs, states, terminated = list(map(taken, self._inputs)), taken(self._states), taken(self._terminated)
        truncated, values = taken(self._truncated) & ~terminated, taken(self._values)
        if not self._acting_gave_values:  # a separate critic with no LSTM or GRU evaluates all steps in one batch
            *steps, memory = (each.reshape(values.size, *each.shape[2:]) for each in (*inputs, states))
            values = self._acting.value(steps, memory).reshape(values.shape)
        features = Features.of(inputs).to(runner.device)._replace(traces=self._tensor(states) if model.traces else None)
        seen: dict[str, Any] = {"_features": features}
        if self._unpacker:
            following = Features.of(list(map(taken, self._next_inputs))).to(runner.device)
            seen = observed(self._unpacker, features, following)
        outputs, actions = tensor(self._outputs), tensor(self._actions)
        masks = tensor(self._masks) if runner.envs.timestep.masked else None
        return Rollout(
            **seen,
            state=self._tensor(states[0]),
            first=tensor(self._first),
            masks=masks,
            actions=actions,
            outputs=outputs,
            log_probabilities=model.distribution.score(outputs, actions, masks)[0],
            rewards=self._tensor(runner.scaled(taken(self._rewards)).astype(np.float32)),
            discounts=self._tensor(np.float32(self._gamma) * ~(terminated | truncated)),
            truncated=self._tensor(truncated),
            values=self._tensor(values),
            bootstrap_values=tensor(self._bootstrap),
        )


def _write(buffers: list[NDArray[Any]], at: Place, arrays: list[NDArray[Any]]) -> None:
    for buffer, array in zip(buffers, arrays, strict=True):
        buffer[at] = array
