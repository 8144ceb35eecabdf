"""The `a3c` command."""

import atexit
import gc
import json
import sys
from collections.abc import Callable, Sequence
from typing import Any

import a3c
from a3c import flags
from a3c.errors import ConfigError, Error, WorkerError, suggestion
from a3c.records.text import printable
from a3c.settings.algorithms import ALGORITHMS, as_algorithm
from a3c.settings.base import check_names
from a3c.settings.network import Network
from a3c.settings.run import FIXED_AT_START, Run

_ENV = "A Gymnasium id, module:id, or path/to/file.py:factory."
_RUN = "A run folder."
_ENV_KWARGS = flags.option("env_kwargs", "Keyword arguments for the env.", "NAME=VALUE ...", several=True)
_INTERRUPTED = 130


def _train(arguments: Sequence[str]) -> int:
    """Train an agent."""
    own = [flags.argument("env", _ENV), flags.option("algorithm", "Default: a3c.", "|".join(ALGORITHMS))]
    given = _parse(_train, [*own, *flags.flags_of([Run, Network, *ALGORITHMS.values()])], arguments)
    env, kind = given.pop("env"), type(as_algorithm(given.pop("algorithm", "a3c")))
    settings, network = flags.take(given, Run), Network(**flags.take(given, Network))
    check_names(given, kind.names(), kind.__name__)
    return _status(a3c.train(env, kind(**flags.take(given, kind)), network=network, **settings))


def _resume(arguments: Sequence[str]) -> int:
    """Continue a run from its latest checkpoint. Limits are totals for the run."""
    own = [flags.argument("run", _RUN), flags.option("env", "The env again, if it came from a file.", "ENV")]
    given = _parse(_resume, [*own, *flags.flags_of([Run], leave_out=FIXED_AT_START)], arguments)
    return _status(a3c.resume(given["run"], env=given.get("env"), **flags.take(given, Run)))


def _eval(arguments: Sequence[str]) -> int:
    """Score a trained policy."""
    own = [
        flags.argument("run", "A run folder or a checkpoint."),
        flags.option("env", "Default: the run's env.", "ENV"),
        _ENV_KWARGS,
        flags.option("which", "Default: best, else the latest.", "best|latest"),
        flags.option("episodes", "Default: 10.", "N"),
        flags.option("seed", "Of the first episode. Default: 0.", "N"),
        flags.option("max_steps", "Cut an episode short at this length.", "N"),
        flags.switch("sample", "Draw actions, instead of taking the likeliest."),
        flags.switch("json", "Print the result as JSON."),
    ]
    given = _parse(_eval, own, arguments)
    report = a3c.evaluate(
        a3c.load(given["run"], given.get("which", "best")),
        given.get("env"),
        greedy=not given.get("sample"),
        env_kwargs=flags.keywords(given["env_kwargs"]) if "env_kwargs" in given else None,
        **{name: flags.literal(given[name]) for name in ("episodes", "seed", "max_steps") if name in given},
    )
    if given.get("json"):
        print(json.dumps({"mean": report.mean, **vars(report)}))
    else:
        spread = f"from {min(report.returns):.5g} to {max(report.returns):.5g}"
        capped = f"; {report.capped} cut short" if report.capped else ""
        print(f"Mean return {report.mean:.5g} over {len(report.returns)} episodes, {spread}{capped}.")
    return 0


def _plot(arguments: Sequence[str]) -> int:
    """Draw learning curves."""
    own = [
        flags.argument("paths", "Run folders or CSV files.", several=True),
        flags.option("output", "A .png, .svg or .pdf file. Default: curve.png.", "FILE", aliases=("-o",)),
        flags.option("window", "Episodes in the smoothed line. Default: 20.", "N"),
    ]
    given = _parse(_plot, own, arguments)
    output = given.get("output", "curve.png")
    a3c.plot(given["paths"], output, **({"window": flags.literal(given["window"])} if "window" in given else {}))
    print(printable(f"Wrote {output}"))
    return 0


def _check(arguments: Sequence[str]) -> int:
    """Play a few random episodes; report what is wrong with an env, and how fast it steps."""
    own = [flags.argument("env", _ENV), _ENV_KWARGS, flags.option("episodes", "Default: 3.", "N")]
    given = _parse(_check, own, arguments)
    from a3c.experience.check import check_env

    report = check_env(
        given["env"], flags.keywords(given.get("env_kwargs", ())), flags.literal(given.get("episodes", "3"))
    )
    print(printable(str(report)))
    return 1 if report.errors else 0


_COMMANDS = {command.__name__[1:]: command for command in (_train, _resume, _eval, _plot, _check)}


def main(arguments: Sequence[str] | None = None) -> int:
    """The exit status: 0; 1 if the run or the env failed; 2 for a mistake; 130 if interrupted."""
    atexit.register(gc.freeze)  # spares Python a last walk over torch's objects
    name, *rest = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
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


def _status(result: "a3c.Result") -> int:
    return _INTERRUPTED if result.stop_reason == "interrupted" else 0
