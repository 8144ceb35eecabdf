"""A policy as an ONNX file: one graph from the env's own observation to its own action.

It repeats in torch what `Preprocessor` and `ActionCodec` do in NumPy; the export tests hold the two together.
"""

import json
import math
import os
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

import a3c
from a3c.config.run import CODE
from a3c.envs.observations import mask_parts
from a3c.envs.spaces import Leaf
from a3c.errors import ConfigError, hushed, require_extra
from a3c.files import output_path, replacing
from a3c.networks.preprocessor import IMAGE_CLIP, VECTOR_CLIP, Features, Preprocessor
from a3c.networks.spec import Model, ModelSpec
from a3c.policy import Policy, as_policy


class PolicyGraph(nn.Module):
    """It takes the tensors of `examples`, in order, and returns those of `output_names`.

    The state is one float32 vector, all zeros at an episode's start: a 1 once the episode is under way, the core's
    state, the previous action's features, and each part of the previous observation.
    """

    def __init__(self, spec: ModelSpec, preprocessor: Preprocessor, model: Model, greedy: bool) -> None:
        super().__init__()
        self._greedy = greedy
        self.model, self._preprocessor, self._network = model, preprocessor, spec.network
        codec, parts = preprocessor.actions, preprocessor.parts
        self._sizes = [1, model.state_size, (codec.options + codec.reals) * bool(self._network.previous_action)]
        for part in parts:
            self._sizes.append((sum(part.leaf.counts) if part.one_hot else part.leaf.size) * (preprocessor.copies - 1))
        self.examples = dict(zip(_names([p.leaf for p in parts]), (_example(p.leaf) for p in parts), strict=True))
        self.examples["state"] = torch.zeros(sum(self._sizes))
        if self._network.previous_reward:
            self.examples["reward"] = torch.zeros(())
        if spec.interface.masked and codec.choices:
            self.examples["mask"] = torch.ones(codec.options, dtype=torch.bool)
        self.output_names = [*_names([leaf for leaf in codec.leaves if leaf.size]), "next_state"]

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        preprocessor, given = self._preprocessor, dict(zip(self.examples, tensors, strict=True))
        ends = np.cumsum(self._sizes).tolist()
        pieces = [given["state"][end - size : end] for size, end in zip(self._sizes, ends, strict=True)]
        under_way, core, previous_action, *previous = pieces
        columns, images, remembered = [], [], []
        for index, part in enumerate(preprocessor.parts):
            if part.axes is None:
                present = self._vector(index, tensors[index].double().flatten())
                columns += [present, previous[index]]
            else:
                present = tensors[index].float().permute(part.axes).reshape(part.shape)
                images.append(self._image(index, present, previous[index], under_way)[None])
            if preprocessor.copies == 2:
                remembered.append(present.flatten())
        columns.append(previous_action)
        if "reward" in given:
            reward = given["reward"].double() / _constant(preprocessor.normalizer.reward_size)
            columns.append(reward.clamp(-VECTOR_CLIP, VECTOR_CLIP).float() * under_way)

        outputs, _, core = self.model.act(Features(_joined(columns)[None], tuple(images)).map(_finite), core[None])
        observed = [
            tensors[index].flatten().float() > 0.5 for index in mask_parts(preprocessor.parts, preprocessor.actions)
        ]
        mask = given.get("mask", torch.cat(observed) if observed else None)
        actions, features = self._actions(_finite(outputs[0]), mask)
        kept = [torch.ones(1), core[0], *(features if self._network.previous_action else ()), *remembered]
        return *actions, _finite(_joined(kept))

    def _vector(self, index: int, values: Tensor) -> Tensor:
        part, normalizer = self._preprocessor.parts[index], self._preprocessor.normalizer
        if part.one_hot:
            return _one_hot(values - _constant(part.leaf.low.ravel()), part.leaf.counts)
        if index in normalizer.columns:
            values = (values - _constant(normalizer.shifts[index])) * _constant(normalizer.gains[index])
            values = values.clamp(-VECTOR_CLIP, VECTOR_CLIP)
        return values.float()

    def _image(self, index: int, pixels: Tensor, previous: Tensor, under_way: Tensor) -> Tensor:
        normalizer = self._preprocessor.normalizer
        shift = _constant(normalizer.shifts[index], np.float32)
        image = pixels - shift
        if len(previous):
            before = previous.view(pixels.shape)
            image = torch.cat(
                [image, (pixels - before if self._network.module is None else before - shift) * under_way], -1
            )
        image = image * normalizer.gains[index]
        return image.clamp(-IMAGE_CLIP, IMAGE_CLIP) if index in normalizer.columns else image

    def _actions(self, outputs: Tensor, mask: Tensor | None) -> tuple[list[Tensor], list[Tensor]]:
        """A tensor for each leaf of the action, and the action's features."""
        codec, distribution = self._preprocessor.actions, self.model.distribution
        encoded, features = [], []
        if codec.choices:
            logits = outputs[: codec.options]
            if not self._greedy:  # the largest of the logits plus Gumbel noise is a draw from their softmax
                logits = logits - (-torch.rand_like(logits).clamp(1e-20, 1 - 1e-7).log()).log()
            logits = logits if mask is None else logits.masked_fill(~mask, -math.inf)
            spans = zip(codec.offsets.tolist(), codec.counts, strict=True)
            encoded.append(torch.stack([logits[start : start + count].argmax() for start, count in spans]).double())
            features.append(_one_hot(encoded[0], codec.counts))
        if codec.reals:
            (reals, log_std), reach = distribution.gaussian(outputs), _constant(codec.reach, np.float32)
            reals = reals if self._greedy else reals + log_std.exp() * torch.randn_like(reals)
            reals = reals.tanh() if distribution.squashed else reals
            encoded.append(reals.double())
            features.append(reals.maximum(-reach).minimum(reach))
        vector, actions = _joined(encoded), []
        for leaf, span in zip(codec.leaves, codec.columns, strict=True):
            if leaf.size:
                low, high = leaf.low.ravel().astype(np.float64), leaf.high.ravel().astype(np.float64)
                if box := codec.boxes.get(leaf.path):
                    values = vector[span] * _constant(box.scale) + _constant(box.centre)
                    values = values.round() if box.whole else values
                    values = values.maximum(_constant(low.clip(*box.castable)))
                    values = values.minimum(_constant(high.clip(*box.castable)))
                else:
                    values = vector[span] + _constant(low)
                actions.append(values.to(_example(leaf).dtype).reshape(leaf.shape))
        return actions, features


def _finite(values: Tensor) -> Tensor:
    """A graph cannot raise. One NaN would stay in the state for good, and outrank the logit of every legal action."""
    return torch.where(values == values, values, 0).clamp(-1e30, 1e30)


def _one_hot(indices: Tensor, counts: list[int]) -> Tensor:
    owners = _constant(np.repeat(np.arange(len(counts)), counts), np.int64)
    options = _constant(np.concatenate([np.arange(count) for count in counts]), np.int64)
    return (indices.long().index_select(0, owners) == options).float()


def _joined(vectors: list[Tensor]) -> Tensor:
    return torch.cat([vector for vector in vectors if len(vector)] or [torch.zeros(0)])


def _constant(values: Any, dtype: Any = np.float64) -> Tensor:
    return torch.from_numpy(np.array(values, dtype))


def _example(leaf: Leaf) -> Tensor:
    return torch.from_numpy(np.zeros(leaf.shape, leaf.dtype))


def _names(leaves: list[Leaf]) -> list[str]:
    """`observation['arm'][0]` becomes `observation.arm.0`, unless two leaves would then share a name."""
    names = [".".join([leaf.path.partition("[")[0], *map(str, leaf.keys)]) for leaf in leaves]
    return names if len(set(names)) == len(names) else [leaf.path for leaf in leaves]


def export(
    policy: Policy | str | os.PathLike[str], path: str | os.PathLike[str], *, greedy: bool | None = None
) -> None:
    """Writes a policy, or that of a run folder, to an .onnx file, with its normalisation and recurrent state inside.

    The file takes the likeliest actions if `greedy`, and otherwise draws them; by default, as the run chose.
    """
    write_onnx(as_policy(policy, "export"), output_path(path, "model", (".onnx",)), greedy)


def write_onnx(policy: Policy, path: Path, greedy: bool | None = None) -> list[str]:
    """Returns a line for each of the file's inputs and outputs."""
    require_extra("export")
    spec = policy._spec
    graph = PolicyGraph(spec, policy._preprocessor, policy._model, policy._is_greedy(greedy)).eval()
    examples = tuple(graph.examples.values())
    # The exporter warns of its own internals, such as torchvision's absence.
    with torch.no_grad(), torch.random.fork_rng(devices=[]), hushed("torch.onnx"), hushed("onnxscript"):
        try:
            program = torch.onnx.export(
                graph,
                examples,
                input_names=list(graph.examples),
                output_names=graph.output_names,
                dynamo=True,
                verbose=False,
            )
        except Exception as error:
            if not (kind := next((name for name in CODE if getattr(spec.network, name)), None)):
                raise
            cause = str(error.__cause__ or error).strip().partition("\n")[0]
            raise ConfigError(
                f"your {kind} cannot be exported: {cause} Use only what torch.export can trace: no NumPy, and no "
                "branch on a tensor's values."
            ) from None
        results = dict(zip(graph.output_names, graph(*examples), strict=True))
    assert program is not None
    model = program.model_proto
    for node in model.graph.node:
        del node.metadata_props[:]  # stack traces, with this machine's paths
    env = {"name": policy._env["name"]}  # not its arguments, which may be secret
    about = {"a3c_version": a3c.__version__, "env": env, "spaces": spec.to_data()["interface"]}
    for key, value in about.items():
        model.metadata_props.add(key=key, value=json.dumps(value))
    with replacing(path) as file:
        file.write(model.SerializeToString())
    return [
        f"{side} {name}: {str(tensor.dtype).removeprefix('torch.')} {list(tensor.shape)}"
        for side, tensors in (("input ", graph.examples), ("output", results))
        for name, tensor in tensors.items()
    ]
