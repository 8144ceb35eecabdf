"""What collecting and learning tell the run, and ask of it."""

from typing import Any, Literal, Protocol

Activity = Literal["env", "acting", "learning", "waiting"]
ACTIVITIES: tuple[Activity, ...] = ("env", "acting", "learning", "waiting")


class Monitor(Protocol):
    workers: int  # in the whole run

    def stopping(self) -> bool:
        """Whether the run is over."""

    def schedule(self, floor: float) -> float:
        """A factor that falls in a line from 1, at step 0, to `floor`, at `schedule_steps`."""

    def enter(self, activity: Activity) -> None:
        """Time counts towards `activity` from now on."""

    def idle(self) -> None:
        """Waits a moment for another process."""

    def beat(self) -> None:
        """A sign of life."""

    def stepped(self, count: int) -> None: ...

    def episode(self, total_reward: float, length: int, info: dict[str, Any]) -> None: ...

    def updated(self, metrics: dict[str, float]) -> None:
        """One update was pushed."""
