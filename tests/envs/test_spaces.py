import json

import numpy as np
import pytest
import torch
from fakes import Spaces
from gymnasium import spaces
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
from hypothesis import given
from hypothesis import strategies as st
from support import bare_worker, checkpoint, collect, light, train_inline
from torch.distributions import Categorical, Normal

import a3c
from a3c.config.algorithms import ALGORITHMS
from a3c.envs.actions import ActionCodec
from a3c.envs.observations import observation_parts
from a3c.envs.spaces import describe
from a3c.networks.distributions import ActionDistribution
from a3c.networks.preprocessor import Preprocessor
from envs.hybrid_action import HybridAction

shapes = st.lists(st.integers(1, 3), max_size=3).map(tuple)
FLOAT_BOUNDS = [(-1, 1), (0, 50), (0.1, 0.3), (2, 2), (-np.inf, np.inf), (3, np.inf), (-np.inf, -3), (-6e4, 6e4)]
BOXES = [
    *((*bounds, dtype) for bounds in FLOAT_BOUNDS for dtype in (np.float16, np.float32, np.float64)),
    *((0, 1, np.bool_), (0, 255, np.uint8), (-128, 127, np.int8), (-3, 9, np.int32), (0, 2**62, np.uint64)),
    *((-np.inf, np.inf, np.int64), (0, np.inf, np.int32), (-3e38, 3e38, np.float32)),
]


@st.composite
def multi_discretes(draw):
    random, shape = np.random.default_rng(draw(st.integers(0, 99))), draw(shapes) or (1,)
    dtype = draw(st.sampled_from([np.int8, np.int64]))
    return MultiDiscrete(random.integers(1, 5, shape), dtype, start=random.integers(-2, 3, shape))


leaf_spaces = st.one_of(
    st.builds(lambda box, shape: Box(box[0], box[1], shape, box[2]), st.sampled_from(BOXES), shapes),
    st.builds(Discrete, st.integers(1, 6), start=st.integers(-3, 3)),
    st.builds(MultiBinary, st.integers(1, 3) | shapes.filter(len)),
    multi_discretes(),
)
nested_spaces = st.recursive(
    leaf_spaces,
    lambda inner: (
        st.lists(inner, min_size=1, max_size=3).map(Tuple)
        | st.dictionaries(st.sampled_from("zyab"), inner, min_size=1).map(lambda parts: Dict(list(parts.items())))
    ),
    max_leaves=6,
)


def walk(space, value):
    """Each leaf space with its value."""
    if isinstance(space, Tuple | Dict):
        for key in range(len(space)) if isinstance(space, Tuple) else space:
            yield from walk(space[key], value[key])
    else:
        yield space, value


def codec_of(space):
    return ActionCodec(json.loads(json.dumps(describe(space, "action"))))


@given(nested_spaces, st.integers(0, 999), st.sampled_from([1, 1e4, 1e30]))
def test_every_decoded_action_is_in_the_space(space, seed, scale):
    codec, random = codec_of(space), np.random.default_rng(seed)
    outputs = random.normal(size=(4, codec.options + 2 * codec.reals)).astype(np.float32)
    outputs[:, : codec.options + codec.reals] *= scale
    for action in codec.decode(ActionDistribution(codec).sample(outputs, None, random)):
        assert space.contains(action)
        assert all(np.isfinite(value).all() for _, value in walk(space, action))


@given(nested_spaces, st.integers(0, 999))
def test_actions_survive_a_round_trip(space, seed):
    space.seed(seed)
    action, choices, reals, checked = space.sample(), [], [], []
    for leaf, value in walk(space, action):
        bounded = not isinstance(leaf, Box) or max(abs(float(leaf.low.min())), float(leaf.high.max())) < 1000
        checked.append(bounded)
        if not isinstance(leaf, Box):
            choices += np.ravel(value - getattr(leaf, "start", 0)).tolist()
        elif bounded:
            low, high = leaf.low.astype(float), leaf.high.astype(float)
            half = (high - low + (leaf.dtype.kind != "f")) / 2
            reals += np.ravel((value - (low + high) / 2) / np.where(half, half, 1)).tolist()
        else:
            reals += [0] * value.size
    decoded = codec_of(space).decode(np.array([choices + reals], np.float32))[0]
    for (_, sent), (_, back), bounded in zip(walk(space, action), walk(space, decoded), checked, strict=True):
        if bounded:
            np.testing.assert_allclose(np.asarray(back, float), np.asarray(sent, float), atol=1e-4)


def check_against_torch_distributions(space, seed, masked):
    codec, random = codec_of(space), np.random.default_rng(seed)
    distribution = ActionDistribution(codec)
    outputs = torch.tensor(random.normal(size=codec.options + 2 * codec.reals), dtype=torch.float32)
    mask = random.random(codec.options) < (0.5 if masked else 1)
    mask[codec.offsets + random.integers(codec.counts)] = True
    vector = distribution.sample(outputs[None].numpy(), mask[None], random)
    expected, option, real = torch.zeros(2), 0, 0
    for leaf, value in walk(space, codec.decode(vector)[0]):
        for element, index in enumerate(
            np.ravel(value if isinstance(leaf, Box) else value - getattr(leaf, "start", 0))
        ):
            if isinstance(leaf, Box):
                mean, log_std = outputs[codec.options + real :: codec.reals]
                part, taken = Normal(mean, log_std.exp()), vector[0, codec.choices + real]
                real += 1
            else:
                count = (
                    2
                    if isinstance(leaf, MultiBinary)
                    else int(
                        np.ravel(getattr(leaf, "nvec", None) if isinstance(leaf, MultiDiscrete) else leaf.n)[element]
                    )
                )
                legal = torch.tensor(mask[option : option + count])
                assert legal[index]
                part, taken = Categorical(logits=outputs[option : option + count].where(legal, -torch.inf)), index
                option += count
            expected += torch.stack([part.log_prob(torch.tensor(taken)), part.entropy()])
    found = distribution.score(outputs, torch.tensor(vector[0]), torch.tensor(mask) if masked else None)
    torch.testing.assert_close(torch.stack(found), expected, atol=1e-3, rtol=1e-4)


@given(nested_spaces, st.integers(0, 999), st.booleans())
def test_log_probability_and_entropy_equal_a_slow_reference(space, seed, masked):
    check_against_torch_distributions(space, seed, masked)


def test_a_dict_of_a_tuple_and_a_multi_binary_sums_over_its_parts():
    check_against_torch_distributions(Dict(arm=Tuple([Discrete(3), Box(-1, 1, (2,))]), lamps=MultiBinary(4)), 0, False)


def test_draws_follow_the_probabilities():
    distribution = ActionDistribution(codec_of(Tuple([MultiDiscrete([2, 3]), Box(-1, 1, (1,))])))
    outputs = np.array([[*np.log([0.2, 0.8, 0.5, 0.3, 0.2]), 0.4, np.log(2)]] * 20_000, np.float32)
    first, second, real = distribution.sample(outputs, None, np.random.default_rng(0)).T
    assert [first.mean(), *np.bincount(second.astype(int)) / 20_000] == pytest.approx([0.8, 0.5, 0.3, 0.2], abs=0.015)
    assert (real.mean(), real.std()) == pytest.approx((0.4, 2), abs=0.05)


@given(nested_spaces, st.integers(0, 999))
def test_raw_observation_features_equal_gymnasiums_flattening(space, seed):
    space.seed(seed)
    observation = space.sample()
    parts = observation_parts(describe(space, "observation"), "flat")
    preprocessor = Preprocessor(parts, codec_of(Discrete(2)), a3c.Network(normalize_observations=False))
    timestep = preprocessor.timestep(1)
    timestep.see(0, observation, None)
    assert timestep.fault() is None
    expected = np.concatenate([spaces.flatten(*pair).astype(np.float32) for pair in walk(space, observation)])
    np.testing.assert_allclose(preprocessor(timestep)[0][0], expected, rtol=1e-6)


class Diary(HybridAction):
    """Keeps the actions that it is given; its episodes last as long as its index says."""

    def __init__(self, index, diaries):
        super().__init__()
        self.length, self.diary = 3 + index, []
        diaries[index] = self.diary

    def step(self, action):
        assert self.action_space.contains(action)
        self.diary.append(action)
        observation, reward, *_ = super().step(action)
        return observation, reward, self._time == self.length, False, {}


@pytest.mark.parametrize("rollout_length", [1, 20])
def test_the_input_is_that_envs_own_last_action_and_observation(rollout_length):
    diaries = {}
    network = a3c.Network(previous_action=True, previous_observation=True, normalize_observations=False)
    config = a3c.A3C(rollout_length=rollout_length)
    with bare_worker(lambda index: Diary(index, diaries), config, network=network, envs_per_worker=5) as worker:
        inputs = torch.cat([collect(worker.loop)._features.vector.clone() for _ in range(40 // rollout_length)])
    # Columns: the spot, the spot before, the tool, the tool before, the action before.
    present, previous = [0, 1, 4, 5], [2, 3, 6, 7]
    for env, diary in diaries.items():
        for time in range(40):
            row = inputs[time, env]
            if time % (3 + env) == 0:
                assert not row[previous].any() and not row[8:].any()
            else:
                tool, aim = diary[time - 1]
                assert row[8:].tolist() == pytest.approx([1 - tool, tool, *aim / 5], abs=1e-6)
                assert torch.equal(row[previous], inputs[time - 1, env, present])


@pytest.mark.slow
@pytest.mark.parametrize("rollout_length", [1, 20])
def test_a_task_that_needs_both_parts_is_learned_saved_and_loaded(rollout_length):
    network = a3c.Network(core=None, previous_action=True, previous_observation=True)
    config = a3c.A3C(rollout_length=rollout_length, gamma=0.5)
    result = train_inline(
        HybridAction, config, network=network, envs_per_worker=5, steps=15_000 if rollout_length == 1 else 60_000
    )
    # The right tool alone earns 4 at most, and the right spot alone 5.
    assert a3c.evaluate(a3c.load(result.run_dir), HybridAction, episodes=20).mean > 8


@pytest.mark.slow
def test_a_discrete_with_a_start_is_learned():
    result = train_inline(lambda: Spaces(actions=Discrete(3, start=-1), pay=lambda action: action == -1), steps=16_000)
    assert result.policy.act(0)[0] == -1
    assert result.policy.probabilities(0)[0] > 0.9


BOUNDED_ONLY = ("sac", "td3")


@pytest.mark.parametrize("algorithm", [name for name in ALGORITHMS if name != "dqn"])
@pytest.mark.parametrize(
    "box", [Box(-np.inf, np.inf, (2,)), Box(0, np.inf, (2,)), Box(0, 50, (2,)), Box(-3, 7, (2,), np.int32)], ids=str
)
def test_box_actions_are_valid_and_finite(algorithm, box):
    env = lambda: Spaces(actions=box, pay=lambda action: float(np.asarray_chkfinite(action).sum()))  # noqa: E731
    if algorithm in BOUNDED_ONLY and not box.is_bounded():
        with pytest.raises(a3c.ConfigError, match=r"bound.*ppo"):
            train_inline(env, algorithm)
    else:
        assert train_inline(env, light(algorithm), steps=1200, max_restarts=0).updates


@pytest.mark.parametrize(
    ("shape", "layout", "read_as"),
    [
        ((84, 84, 3), "auto", (84, 84, 3)),
        ((3, 84, 84), "auto", (84, 84, 3)),
        ((84, 84), "auto", (84, 84, 1)),
        ((7, 7, 3), "auto", (7, 7, 3)),
        ((2, 30, 40, 3), "auto", (30, 40, 6)),
        ((5, 9, 5), "channels_first", (9, 5, 5)),
        ((5, 9, 5), "auto", (5, 9, 5)),
    ],
)
def test_images_train_in_any_layout(shape, layout, read_as):
    space = Box(0, 255, shape, np.uint8)
    result = train_inline(lambda: Spaces(space), steps=80, envs_per_worker=2, network=a3c.Network(image_layout=layout))
    weights = checkpoint(result.run_dir)["weights"]
    assert result.updates and weights["actor.encoder.images.0.convolutions.0.weight"].shape[1] == read_as[2]
    assert observation_parts(describe(space, "observation"), layout)[0].shape == read_as
    assert any("image_layout" in note for note in result.notes) == ((shape, layout) == ((5, 9, 5), "auto"))


@pytest.mark.parametrize("channels", [1, 3])
def test_image_inputs_equal_a_slow_reference(channels):
    space, random = Box(0, 255, (channels, 20, 24), np.uint8), np.random.default_rng(0)
    parts = observation_parts(describe(space, "observation"), "auto")
    network = a3c.Network(previous_observation=True, normalize_observations=True)
    preprocessor = Preprocessor(parts, codec_of(Discrete(2)), network)
    mean = random.uniform(0, 255, (20, 24, channels))
    preprocessor.normalizer.moments[1:3, 2:] = mean.ravel(), np.full(mean.size, 100)
    preprocessor.normalizer.set(preprocessor.normalizer.moments)
    timestep, frames = preprocessor.timestep(2), random.integers(256, size=(2, 2, *space.shape), dtype=np.uint8)
    for batch in frames:
        timestep.advance(np.zeros((2, 1)))
        for row, frame in enumerate(batch):
            timestep.see(row, frame, None)
    timestep.first[1] = True
    before, now = frames.transpose(0, 1, 3, 4, 2).astype(float)
    before[1] = now[1]
    expected = np.clip(np.concatenate([now - mean, now - before], -1) / 30, -5, 5)
    np.testing.assert_allclose(preprocessor(timestep)[1], expected, atol=1e-5)


@pytest.mark.parametrize("algorithm", [name for name in ALGORITHMS if name != "dqn"])
def test_deeply_nested_spaces_train_and_act(algorithm):
    camera = Box(0, 255, (16, 16, 3), np.uint8)
    observations = Dict(eye=camera, body=Tuple([Discrete(3, start=2), Dict(x=Box(-1, 1, ()), on=MultiBinary((2, 2)))]))
    actions = Dict(z=Tuple([Box(0, 1, (2, 2)), Box(-2, 2, (), np.float64)]), a=Box(0, 3, (1,), np.uint8))
    if algorithm != "td3":
        actions = Tuple([actions, Discrete(3, start=5), MultiDiscrete([[2, 3]]), MultiBinary(2)])
    network = a3c.Network(previous_action=True, previous_observation=True, previous_reward=True, hidden_size=16)
    result = train_inline(
        lambda: Spaces(observations, actions), light(algorithm), network=network, steps=1040, max_restarts=0
    )
    policy, state = a3c.load(result.run_dir), None
    for greedy in (True, False):
        action, state = policy.act(observations.sample(), state, greedy, reward=1)
        assert actions.contains(action) and result.updates
    with pytest.raises(a3c.ConfigError, match="reward="):
        policy.act(observations.sample(), state)


@pytest.mark.parametrize(
    "odd",
    [spaces.Text(4), spaces.Sequence(Discrete(2)), spaces.Graph(Discrete(2), None), spaces.OneOf([Discrete(2)])],
    ids=lambda space: type(space).__name__,
)
def test_spaces_without_a_fixed_size_are_refused_by_their_path(odd, tmp_path):
    nested = Dict(fine=Discrete(2), extra=Tuple([Discrete(2), odd]))
    with pytest.raises(a3c.ConfigError, match=rf"observation\['extra'\]\[1\] is a {type(odd).__name__}.*FilterObs"):
        train_inline(lambda: Spaces(nested))
    with pytest.raises(a3c.ConfigError, match=r"action\['extra'\]\[1\].*TransformAction"):
        train_inline(lambda: Spaces(actions=nested))
    assert not list(tmp_path.iterdir())


def test_a_dict_in_another_order_is_the_same_space():
    parts = [("b", Box(0, 1, (1,))), ("a", Box(5, 9, (1,)))]
    result = train_inline(lambda: Spaces(Dict(parts), Dict(parts), lambda action: action["a"][0]), steps=256)
    turned = lambda: Spaces(Dict(parts[::-1]), Dict(parts[::-1]), lambda action: action["a"][0])  # noqa: E731
    assert a3c.evaluate(a3c.load(result.run_dir), turned, episodes=1).mean >= 25
