"""`a3c export`: a policy as an ONNX file."""

import contextlib
import json
import logging
import warnings
from collections.abc import Iterator
from pathlib import Path

import torch

import a3c
from a3c.errors import ConfigError
from a3c.experience.agent import Policy
from a3c.model.graph import PolicyGraph
from a3c.records.files import replacing


def export(policy: Policy, path: Path) -> list[str]:
    """Returns a line for each of the file's inputs and outputs."""
    blueprint = policy._blueprint
    graph = PolicyGraph(blueprint, policy._featurizer, policy._model).eval()
    examples = tuple(graph.examples.values())
    with torch.no_grad(), _hushed():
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
            if blueprint.network.encoder is None:
                raise
            cause = str(error.__cause__ or error).strip().partition("\n")[0]
            raise ConfigError(
                f"your encoder cannot be exported: {cause} Use only what torch.export can trace: no NumPy, and no "
                "branch on a tensor's values."
            ) from None
        results = dict(zip(graph.output_names, graph(*examples), strict=True))
    assert program is not None
    model = program.model_proto
    for node in model.graph.node:
        del node.metadata_props[:]  # stack traces, with this machine's paths
    about = {"a3c_version": a3c.__version__, "env": policy._env, "spaces": blueprint.to_data()["interface"]}
    for key, value in about.items():
        model.metadata_props.add(key=key, value=json.dumps(value))
    with replacing(path) as file:
        file.write(model.SerializeToString())
    return [
        f"{side} {name}: {str(tensor.dtype).removeprefix('torch.')} {list(tensor.shape)}"
        for side, tensors in (("input ", graph.examples), ("output", results))
        for name, tensor in tensors.items()
    ]


@contextlib.contextmanager
def _hushed() -> Iterator[None]:
    """The exporter warns of its own internals, such as torchvision's absence."""
    level = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(level)
