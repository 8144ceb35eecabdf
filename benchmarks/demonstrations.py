"""What a teacher's episodes are worth: runs with and without them, with only `steps` and `seed` given besides."""

import collections
import statistics
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import psutil
from gymnasium.envs.box2d.lunar_lander import heuristic

import a3c
from benchmarks import measure, tasks

_EPISODES, _WINDOW = 30, 20
Episodes = list[dict[str, Any]]


def pilot(env: Callable[[], Any], episodes: int, seed: int) -> Episodes:
    """Gymnasium's heuristic for LunarLander."""
    lander = env().unwrapped
    return a3c.record(lambda observation: heuristic(lander, observation), env, episodes, seed)


def idler(env: Callable[[], Any], episodes: int, seed: int) -> Episodes:
    """A poor teacher, which always does nothing."""
    space = env().action_space
    return a3c.record(lambda _: np.zeros(space.shape, space.dtype), env, episodes, seed)


def navigator(env: Callable[[], Any], episodes: int, seed: int) -> Episodes:
    """For MiniGrid: the shortest way to the goal, through any doors. It sees the whole map, as the agent does not."""
    maps: list[Any] = []

    def watched() -> Any:
        maps.append(made := env())
        return made

    return a3c.record(lambda _: _next_move(maps[-1].unwrapped), watched, episodes, seed)


def _next_move(world: Any) -> int:
    left, right, forward, toggle = 0, 1, 2, 5
    if (ahead := world.grid.get(*world.front_pos)) and ahead.type == "door" and not ahead.is_open:
        return toggle
    start = (*map(int, world.agent_pos), world.agent_dir)
    first_moves, queue = {start: forward}, collections.deque([start])
    while True:
        x, y, facing = here = queue.popleft()
        if (cell := world.grid.get(x, y)) and cell.type == "goal":
            return first_moves[here]
        step = (x + (1, 0, -1, 0)[facing], y + (0, 1, 0, -1)[facing], facing)
        for move, there in ((forward, step), (left, (x, y, (facing - 1) % 4)), (right, (x, y, (facing + 1) % 4))):
            if there not in first_moves and getattr(world.grid.get(*there[:2]), "type", None) != "wall":
                first_moves[there] = move if here == start else first_moves[here]
                queue.append(there)


class Lesson(NamedTuple):
    env: Callable[[], Any]
    teacher: Callable[..., Episodes] | None
    episodes: int
    steps: dict[str, int]  # by algorithm


_USUAL = {"a3c": 400_000, "ppo": 200_000, "dqn": 100_000}
LESSONS = {
    "lander": Lesson(tasks.lunar_lander, pilot, 20, dict.fromkeys(_USUAL, 20_000)),
    "lander_poor": Lesson(tasks.lunar_lander, idler, 20, _USUAL),
    "lander_alone": Lesson(tasks.lunar_lander, None, 0, {"dqn": 100_000}),  # the suite has A3C and PPO
    "continuous": Lesson(tasks.continuous_lander, pilot, 10, {"sac": 10_000, "ppo": 40_000}),
    "continuous_poor": Lesson(tasks.continuous_lander, idler, 10, {"sac": 50_000}),
    "continuous_alone": Lesson(tasks.continuous_lander, None, 0, {"sac": 50_000, "ppo": 200_000}),
    "rooms": Lesson(tasks.rooms, navigator, 20, {"ppo": 300_000}),
    "rooms_alone": Lesson(tasks.rooms, None, 0, {"ppo": 300_000}),
}


def run_one(name: str, algorithm: str, seed: int, **settings: Any) -> str:
    env, teacher, count, steps = LESSONS[name]
    episodes = teacher(env, count, 1000 * seed) if teacher else None
    settings = {"steps": steps.get(algorithm), "seed": seed, "quiet": True, **settings}
    result = a3c.train(env, algorithm, demonstrations=episodes, **settings)
    line = f"{name}, {algorithm}, seed {seed}: {a3c.evaluate(result.policy, env, _EPISODES).mean:.4g}"
    line += f" after {settings['steps']:,} steps"
    if episodes:
        returns = [row["return"] for row in measure.episodes(result.run_dir)]
        window = min(_WINDOW, len(returns))
        lowest = np.convolve(returns, np.ones(window) / window, "valid").min()
        mean = statistics.fmean(episode["rewards"].sum() for episode in episodes)
        line += f"; the teacher {mean:.4g}; the worst {window} training episodes in a row {lowest:.4g}"
    return line


def scores(
    lessons: tuple[str, ...] = tuple(LESSONS),
    algorithms: tuple[str, ...] = ("a3c", "ppo", "dqn", "sac"),
    seeds: tuple[int, ...] = (3921, 3922, 3923),
) -> None:
    """Each seed has demonstrations of its own. The run's policy then plays 30 episodes."""
    with measure.scratch():
        for name, algorithm in ((lesson, each) for lesson in lessons for each in LESSONS[lesson].steps):
            for seed in seeds if algorithm in algorithms else ():
                print(run_one(name, algorithm, seed), flush=True)


def _all_bytes(episodes: Episodes | None) -> int:
    """Of all the processes of a DQN run. A page that several share counts once."""
    with a3c.Trainer(tasks.lunar_lander, "dqn", demonstrations=episodes, eval_every=None, quiet=True) as trainer:
        measure.wait_for(trainer, lambda progress: progress.steps > 5000)
        return sum(each.memory_full_info().pss for each in (psutil.Process(), *measure.children().values()))


def memory(steps: int = 1_000_000) -> None:
    """What demonstrations add to a run's memory, with the caller's own copy, over their size. Linux only."""
    with measure.scratch():
        few = pilot(tasks.lunar_lander, 20, 0)
        _all_bytes(few)  # the first run imports things
        before = _all_bytes(few)
        copies = -(-steps // sum(len(episode["rewards"]) for episode in few))
        many = [{name: array.copy() for name, array in episode.items()} for episode in few * copies]
        size = sum(array.nbytes for episode in many for array in episode.values())
        added = _all_bytes(many) - before
        print(f"{size / 1e6:.0f} MB of episodes take {added / 1e6:.0f} MB in all: {added / size:.2f} times their size")


if __name__ == "__main__":
    measure.commands(scores, memory)
