"""Running a sweep's trials on Ray Tune. Each is an ordinary run inside one of Ray's workers."""

import contextlib
import math
import pickle
import shutil
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ray
from ray import tune
from ray.tune.schedulers import ASHAScheduler

import a3c
from a3c.backends.ray.connection import environment
from a3c.backends.ray.user_files import UserFiles
from a3c.config.run import LIMITS
from a3c.errors import ConfigError, hushed
from a3c.storage.run_folder import RunFolder

MARKER = "sweep.json"
_REPORT_SECONDS, _REPORT_PERCENT = 2.0, 5


class Trainable(tune.Trainable):
    def setup(self, config: dict[str, Any], user_files: UserFiles, jobs: list[bytes]) -> None:  # type: ignore[override]
        self._held, self._user_files, self._job = contextlib.ExitStack(), user_files, jobs[config["trial"]]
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

    def _start(self) -> a3c.Trainer:
        """Not in `setup`, where Tune would take a failure for the cluster's."""
        self._user_files.unpack(self._held)
        settings = pickle.loads(self._job)
        if not (Path(settings["run_dir"]).parent / MARKER).exists():
            raise ConfigError("a node cannot see the sweep's folder. Put --sweep-dir where every node has it mounted.")
        self._trainer = trainer = self._held.enter_context(a3c.Trainer(**settings))
        run = RunFolder(trainer.run_dir).read_config()["run"]
        self._limits = {name: run[name] for name in LIMITS if run[name]}
        return trainer

    def _percent(self, progress: a3c.Progress) -> float:
        """Of the nearest limit. It stays under 100, where Tune would end a trial that is ending by itself."""
        return min(99.0, max(100 * getattr(progress, name) / limit for name, limit in self._limits.items()))


_QUIET = {"TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1", "RAY_AIR_NEW_OUTPUT": "0", "TUNE_MAX_PENDING_TRIALS_PG": "64"}


def run_trials(
    jobs: list[dict[str, Any]],
    user_files: UserFiles,
    folder: Path,
    stop_early: bool,
    ended: Callable[[int, str | None], None],
) -> None:
    """`jobs` are flat settings. `ended` is told each trial's number, and its error if it failed."""

    class Listener(tune.Callback):
        def on_trial_complete(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
            ended(trial.config["trial"], trial.last_result.get("failure"))

        def on_trial_error(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
            ended(trial.config["trial"], "its process, or its node, died")

    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    most_cores = max(1, *(node.get("CPU", 0) for node in nodes))

    def resources(config: dict[str, Any]) -> tune.PlacementGroupFactory:
        job = jobs[config["trial"]]
        cores = min(job["workers"] + job.get("learners", 0), most_cores)
        on_gpu = "cuda" in job.get("device", "") + job.get("eval_device", "")
        return tune.PlacementGroupFactory([{"CPU": cores, "GPU": cores / most_cores if on_gpu else 0}])

    halving = ASHAScheduler("percent", "return", "max", max_t=100, grace_period=25, reduction_factor=2)
    trainable = tune.with_parameters(Trainable, user_files=user_files, jobs=[pickle.dumps(job) for job in jobs])
    storage = folder / ".tune"
    try:
        with environment(_QUIET), hushed("ray.tune"):  # it would print each failure's traceback
            tune.Tuner(
                tune.with_resources(trainable, resources),
                param_space={"trial": tune.grid_search(list(range(len(jobs))))},
                tune_config=tune.TuneConfig(scheduler=halving if stop_early else None),
                run_config=tune.RunConfig(
                    storage_path=str(storage),
                    verbose=0,
                    callbacks=[Listener()],
                    checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
                ),
            ).fit()
    finally:
        shutil.rmtree(storage, ignore_errors=True)
