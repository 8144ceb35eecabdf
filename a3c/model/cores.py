"""The recurrent core. Its state is one tensor [B, state_size], passed in and returned."""

import itertools
from typing import Any

import torch
from torch import Tensor, nn


class Core(nn.Module):
    """An LSTM or GRU with a skip connection round it, so that memory only has to add what the input lacks."""

    def __init__(self, kind: str, width: int) -> None:
        super().__init__()
        self.rnn = nn.LSTM(width, width) if kind == "lstm" else nn.GRU(width, width)
        self._lstm = kind == "lstm"
        self.state_size = width * (2 if self._lstm else 1)
        for parameter in self.rnn.parameters():
            if parameter.dim() == 2:
                nn.init.orthogonal_(parameter)
            else:
                nn.init.zeros_(parameter)

    def step(self, features: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """[B, width] and the state before -> [B, width] and the state after."""
        hidden, state = self._cell(features, state)
        return features + hidden, state

    def unroll(self, features: Tensor, state: Tensor, first: Tensor) -> Tensor:
        """[T, B, width] -> [T, B, width], from `state`; an env's state is zeroed where `first` [T, B] is set."""
        starts = first.any(1).tolist()
        # The sequence kernel is faster than cells, but cannot reset: it runs from one episode start to the
        # next. cuDNN's wants to own the weights' memory, so a GPU takes cells throughout.
        cuts = [time for time, start in enumerate(starts) if start or time == 0 or features.is_cuda]
        lengths = [end - begin for begin, end in itertools.pairwise([*cuts, len(starts)])]
        pieces = []
        for begin, segment in zip(cuts, features.split(lengths), strict=True):
            if starts[begin]:
                state = state * ~first[begin, :, None]
            if len(segment) <= 2:
                for step in segment.unbind():
                    hidden, state = self._cell(step, state)
                    pieces.append(hidden[None])
            elif self._lstm:
                hidden, last = self.rnn(segment, tuple(half.contiguous() for half in state[None].chunk(2, -1)))
                pieces.append(hidden)
                state = torch.cat(last, -1)[0]
            else:
                hidden, last = self.rnn(segment, state[None])
                pieces.append(hidden)
                state = last[0]
        return features + torch.cat(pieces)

    def _cell(self, features: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        weights: Any = self.rnn._parameters.values()
        if self._lstm:
            hidden, cell = torch.lstm_cell(features, state.chunk(2, -1), *weights)
            return hidden, torch.cat([hidden, cell], -1)
        hidden = torch.gru_cell(features, state, *weights)
        return hidden, hidden
