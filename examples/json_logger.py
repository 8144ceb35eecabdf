"""A logger of your own: each row of the run's three logs becomes a line of JSON."""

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
