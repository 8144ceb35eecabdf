"""One trial, inside one of Ray's workers: an ordinary run, whose progress Tune looks at."""

import contextlib
import math
import pickle
import time
import traceback
from pathlib import Path
from typing import Any

from ray import tune

import a3c
from a3c.cluster.luggage import Luggage
from a3c.errors import ConfigError
from a3c.records.folder import RunFolder
from a3c.request import arguments_of
from a3c.settings.run import LIMITS

MARKER = "sweep.json"
_REPORT_SECONDS, _REPORT_PERCENT = 2.0, 5


class Trainable(tune.Trainable):
    def setup(self, config: dict[str, Any], luggage: Luggage, jobs: list[bytes]) -> None:  # type: ignore[override]
        self._held, self._luggage, self._job = contextlib.ExitStack(), luggage, jobs[config["trial"]]
        self._trainer: a3c.Trainer | None = None

    def step(self) -> dict[str, Any]:
        try:
            return self._advance()
        except Exception as error:
            account = str(error) if isinstance(error, a3c.Error) else f"{error!r}\n\n{traceback.format_exc()}"
            return {"percent": 0, "return": math.nan, "done": True, "failure": account}

    def _advance(self) -> dict[str, Any]:
        trainer = self._trainer or self._start()
        until, goal = time.monotonic() + _REPORT_SECONDS, self._percent(trainer.progress()) + _REPORT_PERCENT
        while not (done := trainer._done.wait(0.05)):
            if time.monotonic() > until or self._percent(trainer.progress()) >= goal:
                break
        if done:
            trainer.wait()  # which raises the run's error
        score = (progress := trainer.progress()).mean_return
        return {"percent": self._percent(progress), "return": math.nan if score is None else score, "done": done}

    def cleanup(self) -> None:
        with contextlib.suppress(a3c.Error):  # `step` has told it
            self._held.close()

    def _start(self) -> "a3c.Trainer":
        """Not in `setup`, where Tune would take a failure for the cluster's."""
        self._luggage.unpack(self._held)
        settings = pickle.loads(self._job)
        if not (Path(settings["run_dir"]).parent / MARKER).exists():
            raise ConfigError("a node cannot see the sweep's folder. Put --sweep-dir where every node has it mounted.")
        self._trainer = trainer = self._held.enter_context(a3c.Trainer(**arguments_of(settings)))
        run = RunFolder(trainer.run_dir).read_config()["run"]
        self._limits = {name: run[name] for name in LIMITS if run[name]}
        return trainer

    def _percent(self, progress: "a3c.Progress") -> float:
        """Of the nearest limit. It stays under 100, where Tune would end a trial that is ending by itself."""
        return min(99.0, max(100 * getattr(progress, name) / limit for name, limit in self._limits.items()))
