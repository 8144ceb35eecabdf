"""Networks as users write them. They stand apart from the fake envs, whose processes need not import torch."""

import torch
from torch import nn
from torch.utils._pytree import tree_leaves


class Net(nn.Module):
    """With memory, for any observation and every extra input."""

    state_size = 8

    def __init__(self, observation_space, policy_size):
        super().__init__()
        self.eye, self.core = nn.LazyLinear(8), nn.GRUCell(8, 8)
        self.policy, self.value = nn.Linear(8, policy_size), nn.Linear(8, 1)

    def forward(self, inputs, state):
        parts = [part.flatten(1) for part in tree_leaves(vars(inputs)) if part is not None]
        seen = self.eye(torch.cat(parts, 1)).tanh()
        state = self.core(seen, state)
        return self.policy(seen + state), self.value(seen + state).squeeze(-1), state
