"""Running a sweep's trials on Ray Tune."""

import logging
import pickle
import shutil
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ray
from ray import tune
from ray.tune.schedulers import ASHAScheduler

from a3c.cluster.connection import environment
from a3c.cluster.luggage import Luggage
from a3c.sweeps.trainable import Trainable

_QUIET = {"TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1", "RAY_AIR_NEW_OUTPUT": "0", "TUNE_MAX_PENDING_TRIALS_PG": "64"}


def run_trials(
    jobs: list[dict[str, Any]],
    luggage: Luggage,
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
    trainable = tune.with_parameters(Trainable, luggage=luggage, jobs=[pickle.dumps(job) for job in jobs])
    storage, log = folder / ".tune", logging.getLogger("ray.tune")
    level = log.level
    log.setLevel(logging.CRITICAL)  # it would print each failure's traceback
    try:
        with environment(_QUIET), warnings.catch_warnings(action="ignore"):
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
        log.setLevel(level)
        shutil.rmtree(storage, ignore_errors=True)
