"""Loggers for Weights & Biases and MLflow: a3c.train(env, loggers=[WeightsAndBiases(project="mine")])."""

import time
from typing import Any


class WeightsAndBiases:
    """Its own step counts calls and may not go back, as a late evaluation would. So ours is a metric, and the axis."""

    def __init__(self, **options: Any) -> None:
        import wandb

        self.run = wandb.init(**options)
        self.run.define_metric("env_step")
        self.run.define_metric("*", step_metric="env_step")

    def log(self, table: str, row: dict[str, Any]) -> None:
        self.run.log({"env_step": row["step"], **numbers(table, row)})

    def close(self) -> None:
        self.run.finish()


class MLflow:
    """Each call waits for the store, so rows go in batches. The active run is one thread's, so this names its own."""

    def __init__(self, experiment_id: str = "0") -> None:
        import mlflow

        self.client, self.metric = mlflow.MlflowClient(), mlflow.entities.Metric
        self.id = self.client.create_run(experiment_id).info.run_id
        self.waiting: list[Any] = []
        self.sent_at = time.time()

    def log(self, table: str, row: dict[str, Any]) -> None:
        now = time.time()
        self.waiting += [self.metric(*item, int(1000 * now), row["step"]) for item in numbers(table, row).items()]
        if now - self.sent_at > 5:
            self.send()

    def send(self) -> None:
        self.client.log_batch(self.id, self.waiting)
        self.waiting, self.sent_at = [], time.time()

    def close(self) -> None:
        self.send()
        self.client.set_terminated(self.id)


def numbers(table: str, row: dict[str, Any]) -> dict[str, float]:
    return {
        f"{table}/{name}": value for name, value in row.items() if name != "step" and isinstance(value, int | float)
    }
