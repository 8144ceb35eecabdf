"""From the user's arguments to a run that is set up. Cheap checks come first, and torch is imported last."""

import contextlib
import dataclasses
import os
from typing import TYPE_CHECKING, Any

from a3c.backends import LocalBackend, backend_of
from a3c.config.algorithms import ALGORITHMS, Algorithm, as_algorithm
from a3c.config.base import check_names, require_code
from a3c.config.defaults import if_taught, resolve, stored_algorithm, usual_workers, with_followers
from a3c.config.machine import usable_cores
from a3c.config.run import ALWAYS_SET, CODE, FIXED_AT_START, LIMITS, TARGET_WINDOW, Network, Run
from a3c.envs.actions import ActionCodec
from a3c.envs.observations import doubts, observation_parts, require_fitting_mask
from a3c.envs.opponents import LOST, WON, require_seats
from a3c.envs.source import ONE_OBJECT, EnvSource
from a3c.errors import ConfigError, require_extra
from a3c.runtime.launcher import Probed
from a3c.storage.run_folder import RunFolder

if TYPE_CHECKING:
    from a3c.networks.spec import ModelSpec
    from a3c.runtime.setup import Setup


_LEAST = {"workers": 1, "learners": 1, "replay_size": 10_000}  # to which a default is lowered


class Request:
    """It checks what it can at once; `set_up` does the rest."""

    backend: LocalBackend

    def __init__(self, run: Run, source: EnvSource, eval_source: EnvSource, *configs: object) -> None:
        self._demonstrations, run = run.demonstrations, dataclasses.replace(run, demonstrations=None)
        if run.opponent is not None:
            from a3c.policy import as_opponent

            run = dataclasses.replace(run, opponent=as_opponent(run.opponent))
        self._run, self._source, self.backend = run, source.for_training(), backend_of(run)
        self._eval_source = None if eval_source is source else eval_source.portable()
        self._probed_eval_env: Probed | None = None
        self._new_settings: set[str] = set()  # of the algorithm, that a resume gives
        self._if_taught: dict[str, Any] = {}
        self._sized = False  # whether a vector env was found to take the size that is asked for
        if run.tensorboard:
            require_extra("tensorboard=True")
        code = [(f"the {name} factory", getattr(run.network, name)) for name in CODE]
        code += [
            ("the worker class", run.worker),
            ("the opponent", run.opponent),
            *(("the config", config) for config in configs),
        ]
        self.backend.check([*self._source.code(), *(self._eval_source.code() if self._eval_source else ()), *code])

    def set_up(self, held: contextlib.ExitStack) -> Setup:
        """`held` receives what must stay open until the run has ended."""
        raise NotImplementedError

    def _set_up(
        self, run: Run, spec: ModelSpec, probed: Probed, cores: int, notes: list[str], resumed: RunFolder | None
    ) -> Setup:
        from a3c.runtime.plan import Plan
        from a3c.runtime.setup import set_up

        self._check_rows(run, probed)
        if self._eval_source and not self._probed_eval_env:
            self._probed_eval_env, self._eval_source = self.backend.probe(
                self._eval_source, run.workers * run.envs_per_worker
            )
            spec.interface.require(self._probed_eval_env.interface, "eval_env", "Give it the training env's spaces.")
        sources = self._source, self._eval_source or self._source
        plan = Plan(run, spec, *sources, self.backend.traits, cores, probed.kind, _agents(probed))
        if plan.opposed:
            _check_game(run, probed, self._probed_eval_env or probed)
        evaluated = run.eval_every is not None and plan.evaluates_training_env
        a_worker = 1 if probed.kind == "vector" else run.envs_per_worker
        if probed.one_object and (a_worker if plan.traits.concurrent else plan.workers * a_worker + evaluated) > 1:
            raise ConfigError(ONE_OBJECT)
        return set_up(plan, notes, resumed, self._new_settings, self._demonstrations, self._if_taught)

    def _check_rows(self, run: Run, probed: Probed) -> None:
        if run.env_threads and probed.kind != "single":
            raise ConfigError("env_threads is for single envs. Drop it, and add workers if this env waits.")
        if probed.kind == "vector" and probed.rows != run.envs_per_worker and not self._sized:
            if (rows := self.backend.probe(self._source, 0, run.envs_per_worker)[0].rows) != run.envs_per_worker:
                raise ConfigError(
                    f"the vector env has {rows} envs, but envs_per_worker is {run.envs_per_worker}. "
                    "Make them equal, or give the factory an argument num_envs."
                )
            self._sized = True


class NewRun(Request):
    def __init__(self, env: Any, algorithm: Any, settings: dict[str, Any]) -> None:
        run, self._algorithm = _configs(as_algorithm(algorithm), settings)
        backend_of(run).check_settings()
        run.network.check()
        self._algorithm.check(run.network)
        source = EnvSource.of(env, run.env_kwargs)
        if run.run_dir:
            RunFolder(run.run_dir).require_unused()
        super().__init__(run, source, _eval_source(run, source), self._algorithm)
        self._if_taught = if_taught(self._algorithm)

    def set_up(self, held: contextlib.ExitStack) -> Setup:
        """A size that the user left unset gives way until the machine can hold the run."""
        backend = self.backend
        cores = backend.start(self._run.workers or usual_workers(self._algorithm, usable_cores()), held)
        probed, source = backend.probe(self._source, 0)
        self._source = source
        from a3c.networks.spec import ModelSpec
        from a3c.runtime.limits import TooLarge

        convolutions = self._take_the_donors_network(self._run.init_from) if self._run.init_from else None
        parts = observation_parts(probed.interface.observation, self._run.network.image_layout)
        images, grids = any(part.image for part in parts), all(part.grid for part in parts if part.image)
        if probed.kind == "vector" and (probed.rows > 1 or not source.takes("num_envs")):
            self._run = self._run.filled({"envs_per_worker": probed.rows})
        batch: dict[str, Any] = {"grids": grids, "vector": probed.kind == "vector", "agents": _agents(probed)}
        batch["turns"] = probed.kind == "turns"
        notes = [*source.notes, *probed.notes]
        require_fitting_mask(parts, ActionCodec(probed.interface.action))
        notes += doubts(parts, self._run.network.image_layout)
        unset, lowered = self._run.unset() | self._algorithm.unset(), dict[str, int]()
        while True:
            configs = self._run.filled(lowered), self._algorithm.filled(lowered)
            run, algorithm = resolve(
                *configs, source.preset, images, source.atari, cores, backend.traits.fresh_pulls, **batch
            )
            spec = ModelSpec.of(probed.interface, algorithm, run.network, batch["turns"])
            if convolutions and len(convolutions) == len(spec.convolutions):
                spec = dataclasses.replace(spec, convolutions=convolutions)
            try:
                return self._set_up(run, spec, probed, cores, notes + _notes(run, algorithm, lowered), None)
            except TooLarge as refusal:
                sizes = run.values() | algorithm.values()
                spare = [name for name in refusal.lower if name in unset and sizes[name] > _LEAST[name]]
                if not spare:
                    raise
                lowered[spare[0]] = max(_LEAST[spare[0]], sizes[spare[0]] * 7 // 8)

    def _take_the_donors_network(self, path: str) -> list[Any]:
        """Weights fit only the network that they were trained in, whatever today's defaults are.

        Returns its convolutions, which no setting names.
        """
        from a3c.storage import checkpoints

        donor, network = checkpoints.read(checkpoints.find(path))["model"], self._run.network
        if ALGORITHMS[donor["algorithm"]["name"]].family == self._algorithm.family and network.module is None:
            network = network.filled({name: value for name, value in donor["network"].items() if name not in CODE})
            self._algorithm.check(network)
            self._run = dataclasses.replace(self._run, network=network)
        return donor["convolutions"]


class ResumedRun(Request):
    def __init__(
        self, run_dir: str | os.PathLike[str], env: Any, code: dict[str, Any], changes: dict[str, Any]
    ) -> None:
        """`code` is the encoder and the module, as the user has given them again."""
        for name in changes.keys() & FIXED_AT_START:
            donor = "" if name == "network" else " with init_from"  # weights fit no other network
            raise ConfigError(f"{name} is fixed when a run starts. To change it, train a new run{donor}.")
        self._folder, self._code = RunFolder(os.fspath(run_dir)), code
        self._config = config = self._folder.read_config()
        self._algorithm, new_settings = _changed_algorithm(config["model"], changes)
        self._changes = changes = {name: changes[name] for name in changes.keys() & Run.names()}
        run = Run(**{**config["run"], "quiet": False, **changes, "network": Network(**code)})
        run = run.filled({name: config["run"][name] for name in ALWAYS_SET})
        run = dataclasses.replace(run, opponent=_resumed_opponent(config.get("opponent"), run.opponent))
        for kind, given in code.items():
            require_code(kind, config["model"]["network"].get(kind), given)
        if run.worker is None:  # one may join a run that had none
            require_code("worker", config["model"].get("worker"), None)
        source = EnvSource.from_data(config["env"], env, run.env_kwargs)
        saved_eval_env = config.get("eval_env") if run.eval_every is not None else None
        if saved_eval_env and run.eval_env is None and saved_eval_env["id"] is None:
            raise ConfigError("this run's eval_env came from your code. Pass it again, or eval_every=None.")
        evaluated = EnvSource.from_data(saved_eval_env, run.eval_env) if saved_eval_env else _eval_source(run, source)
        super().__init__(run, source, evaluated)
        self._new_settings = new_settings

    def set_up(self, held: contextlib.ExitStack) -> Setup:
        with contextlib.ExitStack() as on_failure:
            self._folder.claim()
            on_failure.callback(self._folder.release)
            cores = self.backend.start(self._run.workers, held)
            probed, self._source = self.backend.probe(self._source, 0)
            from a3c.networks.spec import ModelSpec

            spec = ModelSpec.from_data(self._config["model"], **self._code)
            spec = dataclasses.replace(spec, algorithm=self._algorithm)
            spec.interface.require(probed.interface, "the env", "Resume with the env that the run was trained on.")
            lifted: dict[str, Any] = dict.fromkeys(self._spent_limits())
            run = dataclasses.replace(self._run, network=spec.network, **lifted)
            setup = self._set_up(run, spec, probed, cores, [], self._folder)
            on_failure.pop_all()
        return setup

    def _spent_limits(self) -> set[str]:
        """A new limit asks for more training, so old ones that are already met give way to it."""
        from a3c.runtime.stats import target_score
        from a3c.storage import checkpoints

        if not self._changes.keys() & {*LIMITS, "target_return"} or not self._folder.latest.exists():
            return set()
        saved = checkpoints.read(self._folder.latest)
        reached = {**saved.get("training", {}), "steps": saved["steps"]}
        if len(recent := reached.get("recent_returns", ())) == TARGET_WINDOW:
            reached["target_return"] = target_score(recent)
        limits = {name: getattr(self._run, name) for name in (*LIMITS, "target_return") if name not in self._changes}
        return {
            name for name, limit in limits.items() if limit is not None and name in reached and reached[name] >= limit
        }


def _configs(algorithm: Algorithm, settings: dict[str, Any]) -> tuple[Run, Algorithm]:
    """Sorts `train`'s keywords into the run, its network and the algorithm. A keyword overrides a config's field."""
    valid = [*Run.names(), *Network.names(), *algorithm.names()]
    for name in settings.keys() - valid:
        if owners := [repr(other) for other, config in ALGORITHMS.items() if name in config.names()]:
            remedy = f"Drop it, or use the algorithm {' or '.join(owners)}."
            raise ConfigError(f"{type(algorithm).__name__} has no setting {name!r}. {remedy}")
    check_names(settings, valid, "train")

    def among(names: list[str]) -> dict[str, Any]:
        return {name: settings[name] for name in names if name in settings}

    run = Run(**{name: value for name, value in among(Run.names()).items() if name != "network" or value is not None})
    run = dataclasses.replace(run, network=dataclasses.replace(run.network, **among(Network.names())))
    own = [name for name in algorithm.names() if name not in (*Run.names(), *Network.names())]
    return run, dataclasses.replace(algorithm, **among(own))


def _agents(probed: Probed) -> int:
    return probed.rows if probed.kind in ("agents", "turns") else 1


def _check_game(run: Run, probed: Probed, evaluated: Probed) -> None:
    from a3c.policy import opponent_player

    for env in (probed, evaluated):
        require_seats(env.kind, env.rows)
    opponent_player(run.opponent, probed.interface)  # a policy must fit the spaces
    for key in run.info_keys:
        if key.strip().lower() in (WON, LOST):
            raise ConfigError(
                f"info_keys holds {key!r}, which is already a column of a game's episodes.csv. "
                "Report that value under another key."
            )


def _resumed_opponent(stored: str | None, given: object) -> object:
    """A run folder holds only the opponent's name."""
    if stored is None and given is not None:
        raise ConfigError("this run had no opponent. Leave out opponent, or train a new run with init_from.")
    if given is None and stored not in (None, "random"):
        raise ConfigError(f"this run played against {stored}, which it does not hold. Pass that again, as opponent.")
    return stored if given is None else given


def _eval_source(run: Run, source: EnvSource) -> EnvSource:
    if run.eval_env is None:
        return source
    if run.eval_every is None:
        raise ConfigError("eval_env is given, but eval_every=None starts no evaluator. Drop one of them.")
    return EnvSource.of(run.eval_env)


def _changed_algorithm(model: dict[str, Any], changes: dict[str, Any]) -> tuple[Algorithm, set[str]]:
    """The stored one, with those of the `changes` that are its settings; and their names."""
    algorithm = stored_algorithm(model["algorithm"])
    shaping = changes.keys() & Network.names()
    if changes.get("critic_learning_rate") is not None and not model["network"]["separate_critic"]:
        shaping.add("critic_learning_rate")
    for name in shaping:
        raise ConfigError(f"{name} would change the shape of this run's network. To change it, train a new run.")
    check_names(changes, [*Run.names(), *algorithm.names()], f"resume, with {algorithm.name},")
    values = with_followers(
        algorithm, {name: changes[name] for name in algorithm.names() if changes.get(name) is not None}
    )
    return dataclasses.replace(algorithm, **values), set(values)


def _notes(run: Run, algorithm: Algorithm, lowered: dict[str, int]) -> list[str]:
    notes = [
        f"{name} is {size:,}, since the machine has no memory or files for more." for name, size in lowered.items()
    ]
    if algorithm.gamma == 0:
        notes.append("gamma is 0, so the agent will care for the next reward only.")
    if run.least_evaluation is not None and None in (run.target_return, run.eval_every):
        notes.append("least_evaluation has no effect here: it needs a target_return and an evaluator.")
    return notes
