"""Optional packages."""

import importlib.util

from a3c.errors import ConfigError

# The modules that each feature imports, its extra, and what that extra installs.
_FEATURES = {
    "tensorboard=True": (("tensorboard",), "tensorboard", "tensorboard"),
    "export": (("onnx", "onnxscript"), "onnx", "onnx onnxscript onnxruntime"),
    "a window": (("pygame",), "play", "pygame-ce"),
    "drawing this env": (("pygame",), "play", "pygame-ce"),
    "the ray back end": (("ray",), "ray", '"ray[tune]"'),
    "a sweep": (("ray", "pandas", "pyarrow"), "ray", '"ray[tune]"'),
}


def require_extra(feature: str) -> None:
    modules, extra, packages = _FEATURES[feature]
    if not all(map(importlib.util.find_spec, modules)):
        raise ConfigError(
            f'{feature} needs the {extra} extra. Run pip install -e ".[{extra}]" in a3c\'s checkout, '
            f"or pip install {packages}"
        )
