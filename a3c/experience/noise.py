"""Exploration noise that is correlated in time (Eberhard et al. 2023; Hollenstein et al. 2023)."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_LENGTH = 1024


class ColoredNoise:
    """Gaussian noise of unit variance whose power falls as frequency ** -color: 0 is white, 1 pink, 2 red.

    Each single draw is a standard normal, so log-probabilities are those of the policy's own Gaussian.
    """

    def __init__(self, color: float, shape: tuple[int, ...], random: np.random.Generator) -> None:
        frequencies = np.maximum(np.abs(np.fft.fftfreq(_LENGTH)), 1 / _LENGTH)
        power = frequencies**-color
        self._filter = np.sqrt(power / power.mean())[: _LENGTH // 2 + 1]
        self._shape, self._random, self._time = shape, random, 0

    def draw(self) -> NDArray[Any]:
        if self._time == 0:
            white = self._random.standard_normal((*self._shape, _LENGTH))
            self._sequences = np.fft.irfft(np.fft.rfft(white) * self._filter)
        now, self._time = self._time, (self._time + 1) % _LENGTH
        return self._sequences[..., now]
