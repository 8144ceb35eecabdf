from .agents.a3c import A3CWorker as A3CWorker
from .agents.a3c import generalized_advantages as generalized_advantages
from .agents.ppo import PPOWorker as PPOWorker
from .config.algorithms import A3C as A3C
from .config.algorithms import PPO as PPO
from .config.algorithms import SAC as SAC
from .config.algorithms import TD3 as TD3
from .config.run import Network as Network
from .data.rollout import Rollout as Rollout
from .envs.atari import AtariEnv as AtariEnv
from .envs.episodes import Evaluation as Evaluation
from .errors import ConfigError as ConfigError
from .errors import Error as Error
from .errors import WorkerError as WorkerError
from .exporting import export as export
from .hogwild.adam import SharedAdam as SharedAdam
from .loggers import Progress as Progress
from .plotting import plot as plot
from .policy import Policy as Policy
from .policy import evaluate as evaluate
from .policy import load as load
from .rendering import play as play
from .trainer import Result as Result
from .trainer import Trainer as Trainer
from .trainer import resume as resume
from .trainer import train as train

__version__: str
