"""From a plan to a run that is ready to start: limits checked, memory shared, folder written."""

import contextlib
import dataclasses
import importlib.metadata
import platform
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

import a3c
from a3c.config.base import code_name, to_plain
from a3c.config.defaults import stored_algorithm
from a3c.config.run import CODE, Run
from a3c.envs.episodes import Evaluation
from a3c.envs.spaces import EnvInterface
from a3c.errors import ConfigError
from a3c.hogwild.arrays import SharedArray, SharedRings
from a3c.hogwild.moments import SharedMoments
from a3c.hogwild.state import Counters, SharedState
from a3c.hogwild.store import ParameterStore
from a3c.loggers.csv import CsvLogger
from a3c.networks.spec import ModelSpec
from a3c.networks.trial import try_out
from a3c.policy import Policy
from a3c.runtime import limits, process_state
from a3c.runtime.plan import Plan
from a3c.runtime.selection import report_of
from a3c.runtime.stats import log_columns
from a3c.runtime.teaching import Teaching
from a3c.storage import checkpoints
from a3c.storage.checkpoints import Checkpoint, load_replay
from a3c.storage.migrations import FORMAT
from a3c.storage.run_folder import RunFolder
from a3c.user_code import digest

# These hold the user's objects, are kept in another section of config.json, or change when a folder is moved.
_NOT_IN_RUN_SECTION = (
    "callbacks",
    "loggers",
    "worker",
    "network",
    "env_kwargs",
    "eval_env",
    "run_dir",
    "opponent",
    "demonstrations",
)


@dataclass(frozen=True)
class Setup:
    run: Run  # as the caller has it, with its callbacks and loggers
    plan: Plan
    shared: SharedState
    policy: Policy  # private: the supervisor's snapshots pass through it
    folder: RunFolder
    logs: CsvLogger
    training: dict[str, Any]  # the "training" section of the checkpoint that is resumed, or empty
    evaluation: Evaluation | None  # of the policy that the run had chosen before a resume, if that was on this env
    candidate: Checkpoint | None  # likewise, its highest-scoring snapshot
    notes: list[str]

    @property
    def headline(self) -> str:
        plan = self.plan
        verb = f"Resuming at step {plan.first_step:,}:" if plan.first_step else "Training"
        learners = f"{plan.learners} learning, " if plan.learners else ""
        size = f"{plan.workers} x {self.run.envs_per_worker} envs, {learners}seed {self.run.seed}"
        return f"{verb} {plan.spec.algorithm.name.upper()} on {plan.source.name} ({size}) in {self.folder.path}"

    def with_training(self, checkpoint: Checkpoint, state: dict[str, Any]) -> Checkpoint:
        """A policy's checkpoint, and all that a resume needs besides."""
        store = self.shared.store
        state = {**state, "optimizer": store.optimizer_state(), "adaptive": store.adaptive.state_dict()}
        return {**checkpoint, "training": state}


def set_up(
    plan: Plan,
    notes: list[str],
    resumed: RunFolder | None,
    new_settings: set[str],
    demonstrations: object,
    if_taught: dict[str, Any],
) -> Setup:
    """Nothing is written until every check has passed. `resumed` is already claimed; a new folder is on return.

    `new_settings` are those of the algorithm that a resume gives. `demonstrations` are as the user gave them,
    and `if_taught` the algorithm's defaults for a run that learns from them.
    """
    limits.check_resources(plan)
    stored = resumed.read_config() if resumed else None
    teaching = Teaching(plan, demonstrations, resumed, stored.get("demonstrations") if stored else None)
    run, spec = plan.run, plan.spec
    if teaching.teacher:
        spec = dataclasses.replace(spec, algorithm=dataclasses.replace(spec.algorithm, **if_taught))
        plan = dataclasses.replace(plan, spec=spec, teacher=teaching.teacher)
    with process_state.preserved():
        plan.agent.check()
        process_state.prepare(np.random.SeedSequence(run.seed), torch.device("cpu"))
        first = Policy(spec, plan.source.to_data())
        torch.rand(1)  # building a policy leaves the generator as it was, and the second must draw otherwise
        private = Policy(spec, plan.source.to_data())
        for kind in CODE:
            if getattr(spec.network, kind):
                try_out(kind, first._model, private._model, spec.preprocessor())
    saved = _saved_run(resumed, spec) if resumed else None
    training = saved["training"] if saved else {}
    evaluation = candidate = None
    identities = _identities(plan)
    same = {kind: bool(stored and _is_same(kind, stored, plan, identities)) for kind in ("env", "eval_env")}
    if resumed and same["eval_env"]:
        best = _evaluated(resumed.best)
        evaluation, candidate = report_of(best) if best else None, _evaluated(resumed.candidate) or best
    if training and not same["env"]:
        training = {**training, "recent_returns": (), "history": {}}  # they say nothing of this env
    for_children = dataclasses.replace(run, callbacks=(), loggers=(), eval_env=None, env_kwargs=None)
    plan = dataclasses.replace(plan, run=for_children, first_step=saved["steps"] if saved else 0)
    if saved:
        first._restore(saved, "Resume with the encoder or module that the run used.")
    elif run.init_from:
        donor = checkpoints.read(checkpoints.find(run.init_from))
        EnvInterface(**donor["model"]["interface"]).require(spec.interface, "the env", "Check init_from.")
        first._restore(donor, "Give init_from the same algorithm and network as its run had.")
    limits.check_resources(plan, first._model)
    if not saved:
        teaching.prepare(first)
        notes = notes + teaching.notes
    shared = _shared(plan, first, _with_new_rates(training, plan, new_settings), teaching.shared)
    if resumed and shared.replay is not None and resumed.replay.exists():
        load_replay(resumed.replay, shared.replay)
        plan = dataclasses.replace(plan, replay_rows=len(shared.replay))

    folder = resumed or (
        RunFolder(run.run_dir) if run.run_dir else RunFolder.fresh(plan.source.name, spec.algorithm.name)
    )
    setup = Setup(
        run, plan, shared, private, folder, CsvLogger(folder, log_columns(plan)), training, evaluation, candidate, notes
    )
    with contextlib.ExitStack() as on_failure:
        if not resumed:
            folder.claim()
            on_failure.callback(folder.release)
            folder.require_unused()
        for file in setup.logs.files.values():
            file.check()
        teaching.save(folder)
        folder.write_json("config.json", _config(setup, stored) | {"identities": identities})
        if not saved:
            checkpoints.write(
                folder.latest, checkpoints.serialise(setup.with_training(first._checkpoint(0), {"log_rows": {}}))
            )
        for table, file in setup.logs.files.items():
            file.open(training.get("log_rows", {}).get(table, 0))
        (folder.path / "summary.json").unlink(missing_ok=True)  # it would describe an end that is no longer one
        on_failure.pop_all()
    return setup


def _with_new_rates(training: dict[str, Any], plan: Plan, new_settings: set[str]) -> dict[str, Any]:
    """A rate that a resume gives is the one that its schedule, and KL control, start from."""
    progress = plan.run.progress(plan.first_step, training.get("episodes", 0), training.get("seconds", 0))
    adaptive = dict(training.get("adaptive", {}))
    if "learning_rate" in new_settings:
        adaptive |= {"actor_schedule_start": progress, "kl_slowdown": 0}
    if "critic_learning_rate" in new_settings:
        adaptive["critic_schedule_start"] = progress
    return {**training, "adaptive": adaptive} if training else {}


def _evaluated(path: Path) -> Checkpoint | None:
    return saved if path.exists() and "evaluation" in (saved := checkpoints.read(path)) else None


def _identities(plan: Plan) -> dict[str, str | None]:
    """Digests, by which a resume and `plot` tell whether two runs had the same code. None where there is none."""
    network = plan.spec.network
    code = digest([plan.run.worker, network.encoder, network.module])
    env = plan.source.identity
    found = {
        "env": env,
        "eval_env": env if plan.evaluates_training_env else plan.eval_source.identity,
        "code": code,
    }
    if plan.teacher:
        found["demonstrations"] = plan.teacher.digest
    if isinstance(opponent := plan.run.opponent, Policy):
        opponent = [opponent.greedy, *(tensor.numpy() for tensor in opponent._model.state_dict().values())]
    return found if opponent is None else found | {"opponent": digest(opponent)}


def _is_same(kind: str, stored: dict[str, Any], plan: Plan, identities: dict[str, str | None]) -> bool:
    """Whether scores from the run's "env" or "eval_env", as its config.json has it, can be set against new ones."""
    source, before = plan.source if kind == "env" else plan.eval_source, stored.get(kind) or stored["env"]
    if identities.get("opponent") != stored.get("identities", {}).get("opponent"):
        return False
    if source.env_id and before["kwargs"] is not None:
        return before == source.to_data()
    return identities[kind] is not None and identities[kind] == stored.get("identities", {}).get(kind)


def _shared(plan: Plan, policy: Policy, training: dict[str, Any], demonstrations: SharedArray | None) -> SharedState:
    """The policy's trainable parameters become the shared weights."""
    config, model, replay = plan.spec.algorithm, policy._model, plan.agent.replay
    store = ParameterStore(model, model.parts, (config.adam_beta1, config.adam_beta2), config.adam_eps)
    if training:
        store.load_optimizer_state(training["optimizer"])
        store.adaptive.load_state_dict(training.get("adaptive", {}))
    return SharedState(
        store,
        SharedMoments(plan.workers, policy._preprocessor.normalizer.moments),
        Counters(plan.evaluator + 1, plan.first_step, training.get("episodes", 0), training.get("updates", 0)),
        SharedRings(plan.workers, replay.capacity, replay.row) if replay else None,
        demonstrations,
    )


def _saved_run(folder: RunFolder, spec: ModelSpec) -> Checkpoint | None:
    """None for a run that was killed before its first checkpoint."""
    if not folder.latest.exists():
        if (folder.path / "episodes.csv").exists():
            raise ConfigError(f"{folder.latest} is missing. Restore it, or copy a step-*.pt checkpoint to that name.")
        return None
    saved = checkpoints.read(folder.latest)
    remedy = "Restore this run's own latest.pt; to start from other weights, train with init_from."
    EnvInterface(**saved["model"]["interface"]).require(spec.interface, f"the env of {folder.path}", remedy)
    if "training" not in saved or saved["model"]["algorithm"]["name"] != spec.algorithm.name:
        raise ConfigError(f"{folder.latest} does not hold this run's training state. {remedy}")
    return saved


def _config(setup: Setup, stored: dict[str, Any] | None) -> dict[str, Any]:
    """`stored` is that of the run which is resumed."""
    run, plan = setup.run, setup.plan
    versions = {"a3c": a3c.__version__, "python": platform.python_version()}
    versions |= {name: importlib.metadata.version(name) for name in ("torch", "gymnasium", "ale-py", "numpy")}
    eval_env = None if plan.evaluates_training_env else plan.eval_source.to_data()
    if run.eval_every is None and stored:
        eval_env = stored.get("eval_env")  # for a later resume that evaluates again
    settings = {name: value for name, value in run.values().items() if name not in _NOT_IN_RUN_SECTION}
    return {
        "format": FORMAT,
        "versions": versions,
        "env": plan.source.to_data(),
        "eval_env": eval_env,
        "opponent": run.opponent if isinstance(run.opponent, str) else code_name(run.opponent),
        "demonstrations": plan.teacher._asdict() if plan.teacher else None,
        "run": settings,
        "model": plan.spec.to_data() | ({"worker": code_name(run.worker)} if run.worker else {}),
        "changes": [*stored.get("changes", ()), *_changes(stored, plan)] if stored else [],
    }


def _changes(stored: dict[str, Any], plan: Plan) -> list[dict[str, Any]]:
    """The algorithm's settings that this resume changes."""
    before = stored_algorithm(stored["model"]["algorithm"]).values()
    return [
        {"step": plan.first_step, "setting": name, "from": to_plain(before[name]), "to": to_plain(value)}
        for name, value in plan.spec.algorithm.values().items()
        if value != before[name]
    ]
