"""From the user's arguments to a run that is set up. Cheap checks come first, and torch is imported last."""

import contextlib
import dataclasses
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from a3c.errors import ConfigError
from a3c.experience.compatibility import OLD_API_NOTE
from a3c.experience.pickling import require_sendable
from a3c.experience.recipe import Recipe
from a3c.model.interface import Interface
from a3c.model.observations import layout_is_ambiguous, observation_parts
from a3c.records.folder import RunFolder
from a3c.runtime.imports import import_the_engine
from a3c.runtime.inline import InlineLauncher
from a3c.runtime.launchers import early_launcher, launcher_here
from a3c.runtime.messages import Probed
from a3c.runtime.probe import run_probe
from a3c.runtime.roles import Launcher
from a3c.settings.algorithms import OffPolicy, as_algorithm
from a3c.settings.base import check_names
from a3c.settings.extras import require_extra
from a3c.settings.machine import usable_cores
from a3c.settings.network import Network
from a3c.settings.presets import resolve
from a3c.settings.run import ALWAYS_SET, FIXED_AT_START, LIMITS, TARGET_WINDOW, Run

if TYPE_CHECKING:
    from a3c.runtime.setup import Setup


class NewRun:
    """Checks what it can at once; `set_up` does the rest."""

    def __init__(self, env: Any, algorithm: Any, settings: dict[str, Any]) -> None:
        self._algorithm = as_algorithm(algorithm)
        for name in settings:
            for owner, keyword in ((type(self._algorithm), "algorithm"), (Network, "network")):
                if name in owner.names():
                    raise ConfigError(
                        f"{name} is a setting of the {keyword}: pass {keyword}=a3c.{owner.__name__}({name}=...)."
                    )
        check_names(settings, Run.names(), "train")
        self._run = run = Run(**settings)
        for name in ("ray_address", "max_lag"):
            if getattr(run, name) is not None and run.backend != "ray":
                raise ConfigError(f"{name} applies only on Ray. Add backend='ray', or drop it.")
        recipe = Recipe.of(env, run.env_kwargs)
        self._recipes = recipe, _eval_recipe(run, recipe)
        if run.run_dir:
            RunFolder(run.run_dir).require_unused()
        _check_before_starting(run, self._recipes)

    def launcher(self, held: contextlib.ExitStack) -> Launcher:
        usual = 1 if isinstance(self._algorithm, OffPolicy) else usable_cores()
        return early_launcher(self._run, self._run.workers or usual, held)

    def set_up(self, held: contextlib.ExitStack) -> "Setup":
        """`held` receives what must stay open until the run has ended."""
        recipe, cores = self._recipes[0], _cores(self._run, held)
        interface, old_api = _probe(self._run, recipe, 0)
        from a3c.model.blueprint import Blueprint
        from a3c.runtime.setup import set_up

        parts = observation_parts(interface.observation, self._run.network.image_layout)
        run, algorithm = resolve(
            self._run, self._algorithm, recipe.preset, any(part.image for part in parts), recipe.atari, cores
        )
        notes = [*recipe.notes, *([OLD_API_NOTE] if old_api else [])]
        if algorithm.gamma == 0:
            notes.append("gamma is 0, so the agent will care for the next reward only.")
        if run.least_evaluation is not None and None in (run.target_return, run.eval_every):
            notes.append("least_evaluation has no effect here: it needs a target_return and an evaluator.")
        for part in parts:
            if part.image and run.network.image_layout == "auto" and layout_is_ambiguous(part.leaf):
                notes.append(f"{part.leaf.path} is read as channels-last. If it is not, set Network(image_layout=...).")
        _check_eval_env(run, self._recipes, interface)
        return set_up(run, Blueprint.draw(interface, algorithm, run.network), self._recipes, notes, None)


class ResumedRun:
    def __init__(
        self, run_dir: str | os.PathLike[str], env: Any, encoder: Callable[..., Any] | None, changes: dict[str, Any]
    ) -> None:
        for name in changes.keys() & FIXED_AT_START:
            raise ConfigError(f"{name} is fixed when a run starts. To change it, train a new run with init_from.")
        check_names(changes, Run.names(), "resume")
        self._folder, self._changes = RunFolder(os.fspath(run_dir)), changes
        self._config = config = self._folder.read_config()
        run = Run(**{**config["run"], "quiet": False, **changes, "network": Network(encoder=encoder)})
        self._run = run = run.filled({name: config["run"][name] for name in ALWAYS_SET})
        recipe = Recipe.from_data(config["env"], env, run.env_kwargs)
        saved_eval_env = config.get("eval_env") if run.eval_every is not None else None
        if saved_eval_env and run.eval_env is None and saved_eval_env["id"] is None:
            raise ConfigError("this run's eval_env came from your code. Pass it again, or eval_every=None.")
        evaluated = Recipe.from_data(saved_eval_env, run.eval_env) if saved_eval_env else _eval_recipe(run, recipe)
        self._recipes = recipe, evaluated
        _check_before_starting(run, self._recipes)

    def launcher(self, held: contextlib.ExitStack) -> Launcher:
        return early_launcher(self._run, self._run.workers or 1, held)

    def set_up(self, held: contextlib.ExitStack) -> "Setup":
        with contextlib.ExitStack() as on_failure:
            self._folder.claim()
            on_failure.callback(self._folder.release)
            _cores(self._run, held)
            interface = _probe(self._run, self._recipes[0], 0).interface
            from a3c.model.blueprint import Blueprint
            from a3c.runtime.setup import set_up

            blueprint = Blueprint.from_data(self._config["model"], self._run.network.encoder)
            blueprint.interface.require(interface, "the env", "Resume with the env that the run was trained on.")
            lifted: dict[str, Any] = dict.fromkeys(self._spent_limits())
            run = dataclasses.replace(self._run, network=blueprint.network, **lifted)
            _check_eval_env(run, self._recipes, blueprint.interface)
            setup = set_up(run, blueprint, self._recipes, [], self._folder)
            on_failure.pop_all()
        return setup

    def _spent_limits(self) -> set[str]:
        """A new limit asks for more training, so old ones that are already met give way to it."""
        from a3c.records import checkpoints

        if not self._changes.keys() & {*LIMITS, "target_return"} or not self._folder.latest.exists():
            return set()
        saved = checkpoints.read(self._folder.latest)
        reached = {**saved.get("training", {}), "steps": saved["steps"]}
        if len(recent := reached.get("recent_returns", ())) == TARGET_WINDOW:
            reached["target_return"] = sum(recent) / TARGET_WINDOW
        limits = {name: getattr(self._run, name) for name in (*LIMITS, "target_return") if name not in self._changes}
        return {
            name for name, limit in limits.items() if limit is not None and name in reached and reached[name] >= limit
        }


def _cores(run: Run, held: contextlib.ExitStack) -> int:
    """Those that workers may use, for which a run on Ray first connects."""
    if run.backend != "ray":
        return usable_cores()
    from a3c.cluster.connection import connected

    resources = held.enter_context(connected(run.ray_address, run.quiet))
    if run.device != "cpu" and not resources.get("GPU"):
        raise ConfigError(f"device is {run.device!r}, but the Ray cluster has no GPU. Use device='cpu'.")
    return max(1, int(resources.get("CPU", 0)))


def _eval_recipe(run: Run, recipe: Recipe) -> Recipe:
    if run.eval_env is None:
        return recipe
    if run.eval_every is None:
        raise ConfigError("eval_env is given, but eval_every=None starts no evaluator. Drop one of them.")
    return Recipe.of(run.eval_env)


def _check_before_starting(run: Run, recipes: tuple[Recipe, Recipe]) -> None:
    if run.tensorboard:
        require_extra("tensorboard=True")
    if run.backend == "ray":
        require_extra("the ray back end")
    if run.backend != "inline":
        recipes[0].require_sendable()
        if recipes[1] is not recipes[0]:
            recipes[1].require_sendable()
        require_sendable(run.network.encoder, "the encoder factory")
    if (run.device, run.eval_device) != ("cpu", "cpu"):
        from a3c.runtime.limits import check_devices

        check_devices(run)


def _check_eval_env(run: Run, recipes: tuple[Recipe, Recipe], interface: Interface) -> None:
    if recipes[1] is not recipes[0]:
        assert run.workers and run.envs_per_worker
        found = _probe(run, recipes[1], run.workers * run.envs_per_worker).interface
        interface.require(found, "eval_env", "Give it the training env's spaces.")


def _probe(run: Run, recipe: Recipe, index: int) -> Probed:
    if recipe.atari:  # known to be harmless, so it is spared a process
        return run_probe(InlineLauncher(), recipe, index, float("inf"), import_the_engine)
    if run.backend != "inline":  # torch is imported here while the child builds the env
        return run_probe(launcher_here(run), recipe, index, run.start_timeout, import_the_engine)
    from a3c.runtime import process_state

    with process_state.preserved():
        return run_probe(launcher_here(run), recipe, index, float("inf"))
