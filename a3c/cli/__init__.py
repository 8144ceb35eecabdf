"""The `a3c` command."""

import atexit
import contextlib
import ctypes
import errno
import gc
import json
import os
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import a3c
from a3c.cli import flags
from a3c.cli.settings import settings_of
from a3c.cli.trials import Sweep
from a3c.config.algorithms import ALGORITHMS
from a3c.config.file import CONFIGS, literal
from a3c.config.run import CODE, FIXED_AT_START, Run
from a3c.errors import ConfigError, Error, WorkerError, require_extra, suggestion
from a3c.files import output_path, printable, user_path
from a3c.runtime.signals import ENDING, handled

_ENV = "A Gymnasium id, module:id, or path/to/file.py:factory."
_RUN = "A run folder."
_ENV_KWARGS = flags.option("env_kwargs", "Keyword arguments for the env.", "NAME=VALUE ...", several=True)
_INTERRUPTED = 130
_TRAINING = [
    flags.argument("env", _ENV, optional=True),
    flags.option("algorithm", "Default: a3c.", "|".join(ALGORITHMS)),
    flags.option("config", "A TOML file of settings, or a run's config.json. Flags override it.", "FILE"),
]
_POLICY = [
    flags.argument("run", "A run folder or a checkpoint."),
    flags.option("which", "Default: best, else the latest.", "best|latest"),
    flags.option("encoder", "The factory again, if the run used an encoder of your own.", "FILE.py:NAME"),
    flags.option("module", "Likewise, if it used a module of your own.", "FILE.py:NAME"),
    flags.switch("greedy", "Take the likeliest actions. Default: as the run chose."),
    flags.switch("sample", "Draw actions."),
]
_PLAYING = [
    *_POLICY,
    flags.option("env", "Default: the run's env.", "ENV"),
    _ENV_KWARGS,
    flags.option("seed", "Of the first episode. Default: 0.", "N"),
    flags.option("max_steps", "Cut an episode short at this length.", "N"),
    flags.option("opponent", "In a game: random (the default), a run folder, or file.py:function.", "TEXT"),
]


def _train(arguments: Sequence[str]) -> int:
    """Train an agent."""
    given = _parse(_train, [*_TRAINING, *flags.flags_of(CONFIGS)], arguments)
    return _status(lambda: a3c.train(**settings_of(given)))


def _resume(arguments: Sequence[str]) -> int:
    """Continue a run from its latest checkpoint. Limits are totals for the run."""
    own = [flags.argument("run", _RUN), flags.option("env", "The env again, if it came from a file.", "ENV")]
    configs: list[Any] = [Run, *ALGORITHMS.values()]
    given = _parse(_resume, [*own, *flags.flags_of(configs, leave_out=FIXED_AT_START)], arguments)
    changes = {name: value for config in configs for name, value in flags.take(given, config).items()}
    return _status(lambda: a3c.resume(given["run"], env=given.get("env"), **changes))


def _eval(arguments: Sequence[str]) -> int:
    """Score a trained policy."""
    own = [flags.option("episodes", "Default: 10.", "N"), flags.switch("json", "Print the result as JSON.")]
    given = _parse(_eval, [*_PLAYING, *own], arguments)
    with _output_to_errors() if given.get("json") else contextlib.nullcontext():
        report = a3c.evaluate(
            _policy(given),
            given.get("env"),
            env_kwargs=_env_kwargs(given),
            opponent=given.get("opponent"),
            **flags.literals(given, "episodes", "seed", "max_steps"),
        )
    fields = {name: getattr(report, name) for name in ("mean", "returns", "lengths", "capped")}
    fields |= {name: getattr(report, name) for name in ("wins", "draws", "losses") if report.outcomes}
    print(json.dumps(fields) if given.get("json") else _score(report))
    return 0


def _play(arguments: Sequence[str]) -> int:
    """Watch a trained policy, in a window or as a video."""
    own = [
        flags.option("episodes", "Default: 1.", "N"),
        flags.option("video", "Write a .gif or an .mp4, and open no window.", "FILE"),
        flags.option("fps", "Steps shown a second. Default: the env's own pace.", "X"),
        flags.switch("human", "Play a game against it yourself, in the terminal."),
    ]
    given = _parse(_play, [*_PLAYING, *own], arguments)
    video = output_path(given["video"], "video", (".gif", ".mp4")) if "video" in given else None
    shown = flags.literals(given, "episodes", "seed", "max_steps", "fps")
    if given.get("human") and "opponent" in given:
        raise ConfigError("--human and --opponent contradict each other. Give one.")
    shown["opponent"] = "human" if given.get("human") else given.get("opponent")
    report = a3c.play(_policy(given), given.get("env"), video=video, env_kwargs=_env_kwargs(given), **shown)
    if not given.get("human"):
        print(_score(report))
    if video:
        print(printable(f"Wrote {video}"))
    return 0


def _record(arguments: Sequence[str]) -> int:
    """Save the episodes of a function or a trained policy, for --demonstrations."""
    own = [
        flags.argument("run", "A run folder, a checkpoint, or file.py:function, which needs --env."),
        *(flag for flag in _PLAYING if flag[0] not in ("run", "seed", "opponent")),
        flags.option("episodes", "Default: 20.", "N"),
        flags.option("seed", "Of the first episode. Default: 10000.", "N"),
        flags.option("output", "Default: demonstrations.npz.", "FILE", aliases=("-o",)),
    ]
    given = _parse(_record, own, arguments)
    from a3c.envs.registry import function_in_file

    output, played = given.get("output", "demonstrations.npz"), flags.literals(given, "episodes", "seed", "max_steps")
    if (function := function_in_file(given["run"])) and "env" not in given:
        raise ConfigError("a function has no env of its own. Give one, with --env.")
    teacher = function or _policy(given)
    episodes = a3c.record(teacher, given.get("env"), env_kwargs=_env_kwargs(given), output=output, **played)
    mean = sum(episode["rewards"].sum() for episode in episodes) / len(episodes)
    print(printable(f"Wrote {output}: {len(episodes):,} episodes, with a mean return of {mean:.5g}."))
    return 0


def _plot(arguments: Sequence[str]) -> int:
    """Draw learning curves."""
    own = [
        flags.argument("paths", "Run folders, CSV files, or Stable-Baselines3's monitor files.", several=True),
        flags.option("output", "A .png, .svg or .pdf file. Default: curve.png.", "FILE", aliases=("-o",)),
        flags.option("window", "Episodes in the smoothed line. Default: to suit their number.", "N"),
        flags.option("by", "Default: steps.", "steps|episodes|time"),
        flags.switch("separate", "A line for each run, even where runs differ only in their seed."),
        flags.switch("diagnostics", "Losses, entropy, lag, speed and where the time went."),
    ]
    given = _parse(_plot, own, arguments)
    output = given.pop("output", "curve.png")
    a3c.plot(output=output, **given | flags.literals(given, "window"))
    print(printable(f"Wrote {output}"))
    return 0


def _compare(arguments: Sequence[str]) -> int:
    """Tabulate runs: a row for each group of seeds, with confidence intervals."""
    own = [
        flags.argument("paths", "Run folders.", several=True),
        flags.option("output", "Also write the table to a .md or .csv file.", "FILE", aliases=("-o",)),
    ]
    given = _parse(_compare, own, arguments)
    from a3c.plotting.comparison import as_text

    print(as_text(a3c.compare(**given)))
    if "output" in given:
        print(printable(f"Wrote {given['output']}"))
    return 0


def _export(arguments: Sequence[str]) -> int:
    """Write a policy as ONNX, with its normalisation and recurrent state inside."""
    own = [flags.option("output", "Default: policy.onnx.", "FILE", aliases=("-o",))]
    given = _parse(_export, [*_POLICY, *own], arguments)
    output = output_path(given.get("output", "policy.onnx"), "model", (".onnx",))
    require_extra("export")
    from a3c.exporting import write_onnx

    print(printable("\n  ".join([f"Wrote {output}", *write_onnx(_policy(given), output)])))
    return 0


def _sweep(arguments: Sequence[str]) -> int:
    """Try many seeds and settings on Ray Tune; rank them and plot them."""
    shared = flags.flags_of(CONFIGS, leave_out=("run_dir", "backend", "max_lag"))
    given = _parse(_sweep, [*_TRAINING, *flags.flags_of([Sweep]), *shared], arguments)
    sweep = Sweep(**flags.take(given, Sweep))
    from a3c.cli.sweep import run_sweep

    return run_sweep(sweep, settings_of(given))


def _check(arguments: Sequence[str]) -> int:
    """Play a few random episodes; report what is wrong with an env, and how fast it steps."""
    own = [flags.argument("env", _ENV), _ENV_KWARGS, flags.option("episodes", "Default: 3.", "N")]
    given = _parse(_check, own, arguments)
    from a3c.envs.check import check_env

    report = check_env(given["env"], flags.keywords(given.get("env_kwargs", ())), literal(given.get("episodes", "3")))
    print(printable(str(report)))
    return 1 if report.errors else 0


_COMMANDS = {
    command.__name__[1:]: command
    for command in (_train, _resume, _eval, _play, _record, _plot, _compare, _export, _sweep, _check)
}


def _skip_last_collection() -> None:
    """Spares Python a walk over torch's objects. Triton, which `torch.optim` loads, would report its own as leaks."""
    if "triton" not in sys.modules:
        gc.freeze()


def main(arguments: Sequence[str] | None = None) -> int:
    """The exit status: 0; 1 if the run or the env failed; 2 for a mistake; 130 if interrupted."""
    atexit.register(_skip_last_collection)
    try:
        try:
            return _run(*(sys.argv[1:] if arguments is None else arguments) or ["--help"])
        finally:
            sys.stdout.flush()
    except OSError as error:
        closed_on_windows = sys.platform == "win32" and error.errno == errno.EINVAL and error.filename is None
        closed = error.errno == errno.EPIPE or closed_on_windows
        if not closed and error.errno not in (errno.EFBIG, errno.ENOSPC):
            raise
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or Python would try again at exit
        if not closed:  # a reader that has seen enough, as `head` has, needs no word
            print(f"Error: the output could not be written: {error.strerror}.", file=sys.stderr)
        return 1


def _run(name: str, *rest: str) -> int:
    try:
        if name in ("-h", "--help"):
            print("usage: a3c COMMAND [--help]\n\nAsynchronous reinforcement learning.\n")
            print("\n".join(f"  {name:8}{command.__doc__}" for name, command in _COMMANDS.items()))
        elif name == "--version":
            print(f"a3c {a3c.__version__}")
        elif name in _COMMANDS:
            return _COMMANDS[name](rest)
        else:
            raise ConfigError(f"there is no command {name!r}. {suggestion(name, _COMMANDS)}")
    except Error as error:
        kind = type(error).__name__ if isinstance(error, ConfigError | WorkerError) else "Error"
        print(printable(f"{kind}: {error}"), file=sys.stderr)
        return 2 if isinstance(error, ConfigError) else 1
    except KeyboardInterrupt:
        return _INTERRUPTED
    return 0


def _parse(command: Callable[..., int], own: list[flags.Flag], arguments: Sequence[str]) -> dict[str, Any]:
    return flags.parse(f"a3c {command.__name__[1:]}", command.__doc__ or "", own, arguments)


def _status(run: Callable[[], a3c.Result]) -> int:
    with handled(ENDING, signal.default_int_handler):  # a run hands these on once it has saved
        return _INTERRUPTED if run().stop_reason == "interrupted" else 0


@contextlib.contextmanager
def _output_to_errors() -> Iterator[None]:
    """All that Python, C code and their child processes print."""
    sys.stdout.flush()
    kept = os.dup(1)
    os.dup2(2, 1)
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        if sys.platform != "win32":
            ctypes.CDLL(None).fflush(None)
        os.dup2(kept, 1)
        os.close(kept)


def _policy(given: dict[str, Any]) -> a3c.Policy:
    code: dict[str, Any] = {}
    for kind in given.keys() & CODE:
        from a3c.envs.registry import load_from_file

        file, _, name = given[kind].rpartition(":")
        if not file.endswith(".py"):
            raise ConfigError(f"--{kind} takes path/to/file.py:name, not {given[kind]!r}.")
        code[kind] = load_from_file(user_path(file).resolve(), name)
    if given.get("greedy") and given.get("sample"):
        raise ConfigError("--greedy and --sample contradict each other. Give one.")
    policy = a3c.load(given["run"], given.get("which", "best"), **code)
    policy.greedy = given.get("greedy", policy.greedy) and not given.get("sample")
    return policy


def _env_kwargs(given: dict[str, Any]) -> dict[str, Any] | None:
    return flags.keywords(given["env_kwargs"]) if "env_kwargs" in given else None


def _score(report: a3c.Evaluation) -> str:
    capped = f"; {report.capped} cut short" if report.capped else ""
    if len(report.returns) == 1:
        return f"Return {report.mean:.5g} in {report.lengths[0]:,} steps{capped}."
    record = f" {report._record}." if report.outcomes else ""
    spread = f"from {min(report.returns):.5g} to {max(report.returns):.5g}"
    return f"Mean return {report.mean:.5g} over {len(report.returns)} episodes, {spread}{capped}.{record}"
