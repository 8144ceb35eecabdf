"""Asynchronous reinforcement learning on the computer that you already have.

`__init__.pyi` lists the whole public API. Each name is imported on first use, so `import a3c` is instant.
"""

import lazy_loader

__version__ = "0.1.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
