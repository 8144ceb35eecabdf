"""Atari games, preprocessed, straight from the emulator."""

import contextlib
import itertools
import threading
from pathlib import Path
from typing import Any

import ale_py
import cv2
import gymnasium as gym
import numpy as np
from ale_py import roms
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils import seeding
from numpy.typing import NDArray

from a3c.config.base import check_names
from a3c.envs.registry import find_spec
from a3c.errors import ConfigError

FRAME_SKIP, MOST_NOOPS = 4, 30
_ROWS = {"pong": (34, 194)}  # the court, without the score. Other games keep the whole screen.
_LONGEST_WAIT = 100  # steps
_changing_folder = threading.Lock()
_HALVINGS = {1: 0, 2: 1, 4: 2}
_EMULATOR_OPTIONS = {
    "game": None,
    "mode": None,
    "difficulty": None,
    "repeat_action_probability": 0.25,
    "full_action_space": False,
    "max_num_frames_per_episode": 108_000,
}


def is_atari(spec: EnvSpec, kwargs: dict[str, Any]) -> bool:
    """Whether this is a plain ALE game seen through pixels and played with discrete actions."""
    options = {**spec.kwargs, **kwargs}
    plain = not spec.additional_wrappers and spec.max_episode_steps is None and "max_episode_steps" not in kwargs
    pixels = options.get("obs_type") != "ram" and not options.get("continuous") and not options.get("sound_obs")
    return str(spec.entry_point).startswith("ale_py.") and plain and pixels


def atari_options(spec: EnvSpec, kwargs: dict[str, Any]) -> dict[str, Any]:
    """The whole preprocessing as plain data, which runs record and `AtariEnv` takes back as keywords."""
    given = {**spec.kwargs, **kwargs}
    defaults = {**_EMULATOR_OPTIONS, "frameskip": FRAME_SKIP, "rows": _ROWS.get(given["game"]), "shrink": 4}
    check_names(kwargs, [*defaults, "obs_type", "render_mode"], "an Atari env")
    of_the_id = 1 if "NoFrameskip" in spec.id else (2, 5) if spec.id.endswith(("-v0", "-v4")) else FRAME_SKIP
    if given.get("frameskip", FRAME_SKIP) not in (FRAME_SKIP, FRAME_SKIP if "frameskip" in kwargs else of_the_id):
        raise ConfigError(
            f"Atari steps are always {FRAME_SKIP} frames here. For another frameskip, pass a factory that "
            "applies gymnasium.wrappers.AtariPreprocessing."
        )
    options = {name: given.get(name, default) for name, default in defaults.items()}
    if options["shrink"] not in _HALVINGS:
        raise ConfigError(f"shrink must be 1, 2 or 4, not {options['shrink']!r}.")
    return {**options, "frameskip": FRAME_SKIP, "rows": options["rows"] and list(options["rows"])}


def covering_seed(least: int) -> int:
    """The first seed from `least` on that, with the three after it, starts a game on each frame of a step.

    The no-ops decide which one frame in four an agent acts on for the whole game, and a policy may win on three of
    those and lose on the fourth. Even ten random games miss one of the four about a fifth of the time.
    """

    def frames(first: int) -> set[int]:
        return {_noops(seeding.np_random(first + game)[0]) % FRAME_SKIP for game in range(FRAME_SKIP)}

    return next(seed for seed in itertools.count(least) if len(frames(seed)) == FRAME_SKIP)


def _noops(random: np.random.Generator) -> int:
    return int(random.integers(1, MOST_NOOPS + 1))


class AtariEnv(gym.Env[NDArray[np.uint8], int]):
    """Any ALE id, as a3c trains on it.

    A step is four frames. The observation is the brighter of the last two, in grey, a quarter as high and
    as wide: [height, width, 1]. A game starts with 1 to 30 no-ops and is one episode; rewards are raw.
    `info["life_lost"]` marks a lost life. The id's sticky-action setting is kept. A life that has gone 100 steps with
    neither a reward nor FIRE gets one FIRE.

    Args:
        env_id: such as "PongNoFrameskip-v4" or "ALE/Breakout-v5".
        seed: the seed of the first `reset`, if known: it saves loading the ROM twice.
        options: ALE's `mode`, `difficulty`, `repeat_action_probability`, `full_action_space` and
            `max_num_frames_per_episode`; `rows`, the first and the end row to keep; `shrink`, 1, 2 or 4, the
            screen pixels along the side of an observed one; `render_mode`.
    """

    def __init__(self, env_id: str | EnvSpec, seed: int | None = None, **options: Any) -> None:
        spec = find_spec(env_id)[0] if isinstance(env_id, str) else env_id
        if not is_atari(spec, options):
            raise ConfigError(f"{spec.id} is no Atari game with pixel observations. Use gymnasium.make for it.")
        self.options = atari_options(spec, options)
        self.metadata = {"render_modes": ["rgb_array"], "render_fps": 60 // FRAME_SKIP}
        self.render_mode = options.get("render_mode")
        if self.render_mode not in (None, "rgb_array"):
            raise ConfigError("an Atari env renders only as 'rgb_array': drop render_mode or use that.")
        ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
        self.ale = ale_py.ALEInterface()
        self._unused_seed: int | None = None
        self._load(seed)
        every = self.options["full_action_space"]
        self._actions = self.ale.getLegalActionSet() if every else self.ale.getMinimalActionSet()
        height, width = self.ale.getScreenDims()
        self._screens = np.empty((2, height, width), np.uint8)
        top, bottom = self.options["rows"] or (0, height)
        shrink = self.options["shrink"]
        if not 0 <= top <= bottom - shrink <= height - shrink:
            raise ConfigError(f"rows must be a first and an end row within 0 to {height}, not {top}, {bottom}.")
        self._kept_rows = slice(top + (bottom - top) % shrink, bottom)
        rows = (bottom - top) // shrink
        self._lives = 0
        self._unserved: int | None = 0  # steps without FIRE; None once this life has earned a reward
        self.time_limit = -(-(self.options["max_num_frames_per_episode"] or 0) // FRAME_SKIP) or None
        self.action_space = gym.spaces.Discrete(len(self._actions))  # type: ignore[assignment]
        self.observation_space = gym.spaces.Box(0, 255, (rows, width // shrink, 1), np.uint8)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[NDArray[np.uint8], dict[str, Any]]:
        super().reset(seed=seed)
        if seed is not None and seed != self._unused_seed:
            self._load(seed)  # the emulator reads its seed only with the ROM
        self._unused_seed = None
        self.ale.reset_game()
        for _ in range(_noops(self.np_random)):
            self.ale.act(ale_py.Action.NOOP)
            if self.ale.game_over():
                self.ale.reset_game()
        self._lives, self._unserved = self.ale.lives(), 0
        self._screens[:] = self.ale.getScreen()
        return self._picture(), {"lives": self._lives}

    def step(self, action: int) -> tuple[NDArray[np.uint8], float, bool, bool, dict[str, Any]]:
        ale, code = self.ale, self._actions[self._served(action) if self._lives else action]
        reward = ale.act(code) + ale.act(code) + ale.act(code)
        ale.getScreen(self._screens[0])
        reward += ale.act(code)
        ale.getScreen(self._screens[1])
        lives, before = ale.lives(), self._lives
        self._lives = lives
        if reward or lives < before:
            self._unserved = 0 if lives < before else None
        info = {"lives": lives, "life_lost": lives < before}
        return self._picture(), float(reward), ale.game_over(with_truncation=False), ale.game_truncated(), info

    def _served(self, action: int) -> int:
        """FIRE, in place of a policy's action, once a life has gone on for long with neither that nor a reward.

        Breakout waits for it, and a greedy policy that never presses it would stand there for the rest of the game.
        """
        if self._unserved is None or ale_py.Action.FIRE not in self._actions:
            return action
        self._unserved = 0 if "FIRE" in self._actions[action].name else self._unserved + 1
        if self._unserved < _LONGEST_WAIT:
            return action
        self._unserved = 0
        return self._actions.index(ale_py.Action.FIRE)

    def render(self) -> Any:
        return self.ale.getScreenRGB() if self.render_mode else None

    def close(self) -> None:
        vars(self).pop("ale", None)  # ale-py complains at length about an emulator that is still alive at exit

    def _picture(self) -> NDArray[Any]:
        """The observation, from the last two frames. It overwrites those."""
        kept = self._screens[:, self._kept_rows]
        # The console codes a pixel as four bits of hue, then four of luminance. Swapped, they are a shade of grey
        # that differs for every colour, at a fifth of the cost of ALE's lookup.
        hues = kept >> 4
        kept *= 16  # NumPy multiplies bytes several times faster than it shifts them left
        kept |= hues
        picture = np.maximum(kept[0], kept[1], out=hues[0])  # some sprites flicker
        for _ in range(_HALVINGS[self.options["shrink"]]):  # OpenCV halves twice sooner than it quarters once
            picture = cv2.resize(picture, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
        return picture[..., None]

    def _load(self, seed: int | None) -> None:
        ale, options = self.ale, self.options
        self._unused_seed = seed
        ale.setInt("random_seed", int(np.random.default_rng(seed).integers(2**31 - 1)))
        ale.setFloat("repeat_action_probability", options["repeat_action_probability"])
        ale.setInt("max_num_frames_per_episode", options["max_num_frames_per_episode"] or 0)
        rom = Path(str(roms.get_rom_path(options["game"])))
        if str(rom).isascii():
            ale.loadROM(str(rom))
        else:  # on Windows, the emulator reads a path in the system's old code page
            with _changing_folder, contextlib.chdir(rom.parent):
                ale.loadROM(rom.name)
        if options["mode"] is not None:
            ale.setMode(options["mode"])
        if options["difficulty"] is not None:
            ale.setDifficulty(options["difficulty"])
