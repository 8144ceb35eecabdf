"""A logger of your own: each row of the run's three logs becomes a line of JSON.

For Weights & Biases, keep `self.run = wandb.init()`, end with `self.run.finish()`, and log so:

    self.run.log({f"{table}/{name}": value for name, value in row.items() if value is not None})

For MLflow, whose active run belongs to one thread, keep `self.client = mlflow.MlflowClient()` and
`self.id = self.client.create_run("0").info.run_id`, end with `self.client.set_terminated(self.id)`, and log so:

    for name, value in row.items():
        if isinstance(value, int | float):
            self.client.log_metric(self.id, f"{table}/{name}", value, step=row["step"])
"""

import json
from pathlib import Path
from typing import Any

import a3c


class JsonLines:
    def __init__(self, path: str) -> None:
        self.file = Path(path).open("a", encoding="utf-8")  # noqa: SIM115

    def log(self, table: str, row: dict[str, Any]) -> None:
        print(json.dumps({"table": table, **row}), file=self.file, flush=True)

    def close(self) -> None:
        self.file.close()


def main(**settings: Any) -> a3c.Result:
    return a3c.train("CartPole-v1", loggers=[JsonLines("run.jsonl")], **settings)


if __name__ == "__main__":
    print(f"mean return {a3c.evaluate(main().policy).mean:.0f} of 500; the rows are in run.jsonl")
