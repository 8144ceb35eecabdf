"""From a plan to a run that is ready to start: limits checked, memory shared, folder written."""

import contextlib
import dataclasses
import importlib.metadata
import platform
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

import a3c
from a3c.algorithms.catalogue import check_actions
from a3c.errors import ConfigError
from a3c.experience.recipe import Recipe
from a3c.model.blueprint import Blueprint, Model
from a3c.model.interface import Interface
from a3c.model.normalizer import Normalizer
from a3c.records import checkpoints
from a3c.records.checkpoints import Checkpoint
from a3c.records.folder import FORMAT, RunFolder
from a3c.records.logs import CsvLog
from a3c.records.replay_file import load_replay
from a3c.runtime import limits, process_state
from a3c.runtime.ledger import log_columns
from a3c.runtime.shared import Plan, Shared, checkpoint_of, restore
from a3c.settings.run import Run

# These hold the user's objects, are kept in another section of config.json, or change when a folder is moved.
_NOT_IN_RUN_SECTION = ("callbacks", "network", "env_kwargs", "eval_env", "run_dir")


@dataclass(frozen=True)
class Setup:
    run: Run
    plan: Plan
    shared: Shared
    model: Model  # private, as is the normaliser: the supervisor's snapshots pass through them
    normalizer: Normalizer
    folder: RunFolder
    logs: dict[str, CsvLog]
    training: dict[str, Any]  # the "training" section of the checkpoint that is resumed, or empty
    best: float | None
    notes: list[str]

    @property
    def headline(self) -> str:
        plan = self.plan
        verb = f"Resuming at step {plan.first_step:,}:" if plan.first_step else "Training"
        learners = f"{plan.learners} learning, " if plan.learners else ""
        crew = f"{plan.workers} x {plan.envs_per_worker} envs, {learners}seed {self.run.seed}"
        return f"{verb} {plan.blueprint.algorithm.name.upper()} on {plan.recipe.name} ({crew}) in {self.folder.path}"

    def with_training(self, checkpoint: Checkpoint, books: dict[str, Any]) -> Checkpoint:
        """A policy's checkpoint, and all that a resume needs besides."""
        return {**checkpoint, "training": {**books, "optimizer": self.shared.store.optimizer_state()}}


def set_up(
    run: Run, blueprint: Blueprint, recipes: tuple[Recipe, Recipe], notes: list[str], resumed: RunFolder | None
) -> Setup:
    """Nothing is written until every check has passed. `resumed` is already claimed; a new folder is on return."""
    check_actions(blueprint.algorithm.name, blueprint.featurizer().actions)
    saved = _saved_run(resumed, blueprint) if resumed else None
    training = saved["training"] if saved else {}
    best = None
    if resumed and resumed.best.exists():
        best = checkpoints.read(resumed.best).get("evaluation", {}).get("mean_return")
    for_children = dataclasses.replace(run, callbacks=(), eval_env=None, env_kwargs=None)
    plan = Plan(for_children, blueprint, *recipes, saved["steps"] if saved else 0)

    with process_state.preserved():
        process_state.prepare(np.random.SeedSequence(run.seed), torch.device("cpu"))
        model, private = blueprint.model(), blueprint.model()
    normalizer = blueprint.featurizer().normalizer
    if saved:
        restore(saved, model, normalizer, "Resume with the encoder that the run used.")
    elif run.init_from:
        source = checkpoints.read(checkpoints.find(run.init_from))
        Interface(**source["model"]["interface"]).require(blueprint.interface, "the env", "Check init_from.")
        restore(source, model, normalizer, "Give init_from the same algorithm and network as its run had.")
    limits.check_resources(plan, model)
    counts = {"steps": plan.first_step, **{name: training.get(name, 0) for name in ("episodes", "updates")}}
    shared = Shared.allocate(plan, model, normalizer, counts)
    if saved:
        shared.store.load_optimizer_state(training["optimizer"])
    if resumed and shared.replay is not None and resumed.replay.exists():
        load_replay(resumed.replay, shared.replay)
        plan = dataclasses.replace(plan, replay_rows=len(shared.replay))

    folder = resumed or (
        RunFolder(run.run_dir) if run.run_dir else RunFolder.fresh(plan.recipe.name, blueprint.algorithm.name)
    )
    logs = {name: CsvLog(folder.path / f"{name}.csv", columns) for name, columns in log_columns(plan).items()}
    setup = Setup(run, plan, shared, private, normalizer, folder, logs, training, best, notes)
    with contextlib.ExitStack() as on_failure:
        if not resumed:
            folder.claim()
            on_failure.callback(folder.release)
            folder.require_unused()
        for log in logs.values():
            log.check()
        folder.write_json("config.json", _config(setup))
        if not saved:
            first = setup.with_training(checkpoint_of(plan, model, normalizer, 0), {"log_rows": {}})
            checkpoints.write(folder.latest, checkpoints.serialise(first))
        for name, log in logs.items():
            log.open(training.get("log_rows", {}).get(name, 0))
        (folder.path / "summary.json").unlink(missing_ok=True)  # it would describe an end that is no longer one
        on_failure.pop_all()
    return setup


def _saved_run(folder: RunFolder, blueprint: Blueprint) -> Checkpoint | None:
    """None for a run that was killed before its first checkpoint."""
    if not folder.latest.exists():
        if (folder.path / "episodes.csv").exists():
            raise ConfigError(f"{folder.latest} is missing. Restore it, or copy a step-*.pt checkpoint to that name.")
        return None
    saved = checkpoints.read(folder.latest)
    remedy = "Restore this run's own latest.pt; to start from other weights, train with init_from."
    Interface(**saved["model"]["interface"]).require(blueprint.interface, f"the env of {folder.path}", remedy)
    if "training" not in saved or saved["model"]["algorithm"]["name"] != blueprint.algorithm.name:
        raise ConfigError(f"{folder.latest} does not hold this run's training state. {remedy}")
    return saved


def _config(setup: Setup) -> dict[str, Any]:
    run, plan = setup.run, setup.plan
    versions = {"a3c": a3c.__version__, "python": platform.python_version()}
    versions |= {name: importlib.metadata.version(name) for name in ("torch", "gymnasium", "ale-py", "numpy")}
    eval_env = None if plan.eval_recipe is plan.recipe else plan.eval_recipe.to_data()
    if run.eval_every is None and (setup.folder.path / "config.json").exists():
        eval_env = setup.folder.read_config().get("eval_env")  # for a later resume that evaluates again
    settings = {name: value for name, value in run.values().items() if name not in _NOT_IN_RUN_SECTION}
    return {
        "format": FORMAT,
        "versions": versions,
        "env": plan.recipe.to_data(),
        "eval_env": eval_env,
        "run": settings,
        "model": plan.blueprint.to_data(),
    }
