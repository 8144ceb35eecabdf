"""Exploration noise that is correlated in time (Eberhard et al. 2023; Hollenstein et al. 2023).

Independent noise averages out before it takes an agent anywhere. Correlated noise pushes it the same way for a while.
"""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

_LENGTH = 1024  # steps of one sequence


class ColoredNoise:
    """Gaussian noise whose power falls as frequency ** -color: 0 is white, 1 pink and 2 red.

    Taken alone, each draw is a standard normal. Losses treat the draws as independent.
    """

    def __init__(self, color: float, shape: tuple[int, ...], random: np.random.Generator) -> None:
        """`shape` is that of one draw: the envs first."""
        self.color = color
        frequencies = np.maximum(np.abs(np.fft.fftfreq(_LENGTH)), 1 / _LENGTH)
        power = frequencies**-color
        self._filter = np.sqrt(power / power.mean())[: _LENGTH // 2 + 1]
        self._random, self._envs, self._times = random, np.arange(shape[0]), np.zeros(shape[0], np.intp)
        self._sequences = np.empty((*shape, _LENGTH))

    def draw(self, envs: Any = slice(None)) -> NDArray[Any]:
        """The next values of these envs. Each env moves through its sequences at its own pace."""
        envs, times = self._envs[envs], self._times[envs]
        if not times.all():
            spent = envs[times == 0]
            white = self._random.standard_normal(self._sequences[spent].shape)
            self._sequences[spent] = self._shaped(np.fft.irfft(np.fft.rfft(white) * self._filter))
        values, self._times[envs] = self._sequences[envs, ..., times], (times + 1) % _LENGTH
        return values

    def _shaped(self, normal: NDArray[Any]) -> NDArray[Any]:
        return normal


class ColoredGumbelNoise(ColoredNoise):
    """The same for discrete actions: g = -log(-log Phi(z)), where z is coloured noise and Phi the normal distribution.

    The largest of logits + g is a draw from the policy (the Gumbel-max trick). Since g changes slowly, an action that
    was drawn tends to be drawn again, until the logits speak against it.
    """

    def _shaped(self, normal: NDArray[Any]) -> NDArray[Any]:
        return -np.log(-torch.special.log_ndtr(torch.from_numpy(normal)).numpy())
