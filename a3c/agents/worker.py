"""The on-policy algorithms' worker: the three methods that users override, and checks on what theirs return."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from numbers import Real
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from a3c.agents.base import PUSH_METRICS, Metrics
from a3c.agents.recipe import Recipe
from a3c.config.algorithms import OnPolicy
from a3c.config.run import ACTIVITIES
from a3c.data.rollout import Rollout
from a3c.envs.observations import TimeStep
from a3c.errors import ConfigError
from a3c.networks.spec import OnPolicyModel

Loss = tuple[Tensor, Metrics]
_RESERVED_METRICS = ["step", "seconds", "updates", "steps_per_second", *PUSH_METRICS, "gamma", "novelty_weight"]
_RESERVED_METRICS += [f"{name}_share" for name in ACTIVITIES]
_COMPARISONS = 20  # after so many equal results in a row, training and evaluation mode are no longer compared


class Worker:
    """The engine builds one in each worker process. `config` and `module` are there before `__init__` runs."""

    config: OnPolicy
    module: Any  # the private copy of the user's module
    _recipe: Recipe

    def choose(self, outputs: Tensor) -> Tensor:
        """The actions [B, width] of B envs. `outputs` [B, ...] are logits, then means, then log standard deviations.

        Unless a subclass overrides this, the loop draws the same actions without making tensors.
        """
        return torch.from_numpy(self.__sample(outputs.numpy(force=True))).to(outputs.device)

    def prepare(self, rollout: Rollout) -> Rollout:
        """May change each rollout, such as its rewards, before its advantages are estimated."""
        return rollout

    def loss(self, rollout: Rollout) -> Loss:
        """The scalar that one update minimises, and numbers for metrics.csv."""
        raise NotImplementedError

    def unroll(self, rollout: Rollout) -> tuple[Tensor, Tensor]:
        """The outputs [T, B, ...] and values [T, B] of the present weights, with gradients."""
        model, inputs = self.__model, (rollout._features, rollout.state, rollout.first)
        outputs, values = rollout._unrolled or model.unroll(*inputs)
        if model.has_modes and model.training and self.__comparisons_left:
            # Dropout or BatchNorm makes these outputs differ from those that act, and a probability ratio would take
            # that for a change of the policy. So they get the numbers of evaluation mode, and keep their gradient.
            model.set_training(False)
            with torch.no_grad():
                acting = model.unroll(*inputs)[0]
            model.set_training(True)
            self.__comparisons_left = self.__comparisons_left - 1 if acting.equal(outputs) else _COMPARISONS
            outputs = outputs + (acting - outputs.detach())
        return outputs, values

    def score(self, outputs: Tensor, rollout: Rollout) -> tuple[Tensor, Tensor]:
        """The log-probabilities of the rollout's actions under `outputs`, and the entropies: each [T, B]."""
        return self.__model.distribution.score(outputs, rollout.actions, rollout.masks)

    def schedule(self, floor: float) -> float:
        """A factor that falls in a line from 1, at the run's start, to `floor`, at the end of its schedule."""
        return self.__schedule(floor)

    __comparisons_left = _COMPARISONS
    __model: OnPolicyModel
    __sample: Callable[[NDArray[np.float32]], NDArray[np.float32]]
    __schedule: Callable[[float], float]

    @classmethod
    def _build(
        cls,
        config: OnPolicy,
        model: OnPolicyModel,
        recipe: Recipe,
        sample: Callable[[NDArray[np.float32]], NDArray[np.float32]],
        schedule: Callable[[float], float],
    ) -> Self:
        worker = cls.__new__(cls)
        worker.config, worker.module, worker._recipe = config, model.module, recipe
        worker.__model, worker.__sample, worker.__schedule = model, sample, schedule
        cls.__init__(worker)
        return worker


class ContractError(ConfigError):
    """A user's worker returned what the engine cannot use."""


class CheckedWorker:
    """A user's worker, whose results are checked before the engine uses them."""

    def __init__(self, worker: Worker, timestep: Callable[[], TimeStep]) -> None:
        """`timestep` returns the time step of the envs that act next."""
        self._worker, self._timestep, self._name = worker, timestep, type(worker).__name__

    def choose(self, outputs: Tensor) -> Tensor:
        codec = (timestep := self._timestep()).codec
        if timestep.masked:
            outputs[:, : codec.options].masked_fill_(torch.from_numpy(~timestep.mask).to(outputs.device), -torch.inf)
        chosen, shape = self._worker.choose(outputs), (len(outputs), codec.width)
        fitting = (shape, shape[:1]) if codec.width == 1 else (shape,)
        if not isinstance(chosen, Tensor | np.ndarray) or tuple(chosen.shape) not in fitting:
            raise ContractError(
                f"{self._name}.choose returned {_described(chosen)}. Return a tensor of shape {list(shape)}: for each "
                "env, an index for each discrete part, then the continuous parts."
            )
        actions = torch.as_tensor(chosen).detach().to("cpu", torch.float32).reshape(shape)
        indices = actions.numpy()[:, : codec.choices]
        if not (actions.isfinite().all() and ((indices >= 0) & (indices < codec.counts) & (indices % 1 == 0)).all()):
            raise ContractError(
                f"{self._name}.choose returned {actions.tolist()!r:.80}. Return finite numbers, and for the discrete "
                f"parts indices from 0 to below {codec.counts}."
            )
        if not np.take_along_axis(timestep.mask, indices.astype(np.int64) + codec.offsets, 1).all():
            raise ContractError(f"{self._name}.choose took a masked action. Leave out those whose logit is -inf.")
        return actions

    def prepare(self, rollout: Rollout) -> Rollout:
        prepared = self._worker.prepare(rollout)
        if not isinstance(prepared, Rollout):
            raise ContractError(f"{self._name}.prepare returned {_described(prepared)}. Return the rollout.")
        changed: dict[str, Any] = {}
        for name, new in vars(prepared).items():
            if new is (old := getattr(rollout, name)):
                continue
            if name in ("advantages", "returns"):
                raise ContractError(f"{self._name}.prepare set {name}, which are estimated after it. Set them in loss.")
            if name in ("inputs", "observations"):
                raise ContractError(
                    f"{self._name}.prepare replaced {name}, but a loss must see what the policy acted on. "
                    "Change them in your module, or in a wrapper of the env."
                )
            if isinstance(old, Tensor):
                if not isinstance(new, Tensor) or new.shape != old.shape:
                    raise ContractError(
                        f"{self._name}.prepare returned {name} of {_described(new)}. Keep the shape {list(old.shape)}."
                    )
                changed[name] = new.detach().to(old)
        return Rollout(**vars(prepared) | changed)

    def loss(self, rollout: Rollout) -> Loss:
        result: Any = self._worker.loss(replace(rollout, _unrolled=None))  # it may unroll from another state
        if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], Mapping)):
            raise ContractError(
                f"{self._name}.loss returned {_described(result)}. Return a scalar tensor and a dict of metrics."
            )
        loss, metrics = result
        if not isinstance(loss, Tensor) or loss.numel() != 1:
            raise ContractError(
                f"{self._name}.loss returned a loss of {_described(loss)}. Return a scalar tensor, such as its mean()."
            )
        if not loss.requires_grad and loss.isfinite().all():
            raise ContractError(
                f"{self._name}.loss returned a loss without a gradient. Compute it with self.module or self.unroll."
            )
        for name, value in metrics.items():
            if not isinstance(name, str) or not name.strip() or name.strip().lower() in _RESERVED_METRICS:
                raise ContractError(f"{self._name}.loss has a metric {name!r}. Name it in text that no column has yet.")
            if not (isinstance(value, Real) or (isinstance(value, Tensor) and value.numel() == 1)):
                raise ContractError(f"{self._name}.loss has a metric {name!r} of {_described(value)}. Give a scalar.")
        return loss, metrics


def _described(value: Any) -> str:
    return f"shape {list(value.shape)}" if isinstance(value, Tensor | np.ndarray) else f"type {type(value).__name__}"
