"""Whether a model with the user's code in it is the same model in every process, and after every load."""

import copy
import itertools

import torch
from torch import Tensor, nn

from a3c.errors import ConfigError
from a3c.networks.custom import failing_as
from a3c.networks.preprocessor import Preprocessor
from a3c.networks.spec import Model


def try_out(kind: str, model: Model, twin: Model, preprocessor: Preprocessor) -> None:
    """`model` and `twin` were built apart, by the user's encoder or module. Both are left in the state of `model`."""
    for name, value in model.state_dict().items():
        if not isinstance(value, Tensor):
            raise ConfigError(f"your {kind} has get_extra_state ({name}). Keep that in a tensor, with register_buffer.")
        if nn.parameter.is_lazy(value):
            raise ConfigError(f"your {kind}'s {name} is lazy, and forward does not use it. Give that layer its sizes.")
    trained = [
        {p.data_ptr() for p in model.get_submodule(part).parameters() if p.requires_grad} for part in model.parts
    ]
    if any(ours & theirs - {0} for ours, theirs in itertools.combinations(trained, 2)):
        raise ConfigError(
            f"your {kind}'s factory reuses one trainable block, but the actor and the critic each need their own. "
            "Build the block inside the factory, or use copy.deepcopy of it there."
        )
    saved = copy.deepcopy(model.state_dict())
    with torch.no_grad(), failing_as(kind):
        shapes = {name: buffer.shape for name, buffer in model.named_buffers()}
        model.set_training(True)
        _results(model, preprocessor, 5)
        model.set_training(False)
        for name, buffer in model.named_buffers():
            if buffer.shape != shapes.get(name):
                raise ConfigError(f"your {kind}'s buffer {name} changes its size. Give it a fixed one in __init__.")
        for weights in model.parameters():  # a layer that starts at zero would hide all before it
            if weights.requires_grad:
                weights.add_(0.01 * torch.randn_like(weights))
        twin.load_state_dict(model.state_dict())
        once, again, other = (_results(each, preprocessor, 3) for each in (model, model, twin))
        for each in (model, twin):
            each.load_state_dict(saved)
    if once.equal(again) and not once.allclose(other, rtol=1e-4, atol=1e-7):
        raise ConfigError(
            f"two builds of your {kind} give different results with the same weights, so each process and each load "
            "would have another network. Register its random tensors with register_buffer, and keep them persistent."
        )


def _results(model: Model, preprocessor: Preprocessor, count: int) -> Tensor:
    """For the same random inputs each time, and the same draws of torch's generator."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        features = preprocessor.empty(count).map(Tensor.uniform_)
        images = iter(features.images)
        for index, part in enumerate(preprocessor.parts):
            values = next(images) if part.image else features.vector[:, preprocessor.spans[index]]
            if index in preprocessor.normalizer.columns:
                values.normal_(std=2)
        state = torch.rand(count, model.state_size)
        outputs, _, next_state = model.act(features, state)
        return torch.cat([outputs, next_state, model.value(features, state)[:, None]], -1).nan_to_num()
