"""The Ray back end. Nothing imports this package until a run or a sweep asks for Ray."""
