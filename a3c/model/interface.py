"""What an env and a policy must agree on."""

from dataclasses import dataclass

from a3c.errors import ConfigError
from a3c.model.spaces import Description, difference


@dataclass(frozen=True)
class Interface:
    observation: Description
    action: Description
    masked: bool = False
    time_limit: int | None = None  # in steps, where the env declares one

    def require(self, other: "Interface", what: str, remedy: str) -> None:
        """Raise unless a policy for this interface can act in `other`."""
        mismatch = difference(self.observation, other.observation, "observation")
        if mismatch := mismatch or difference(self.action, other.action, "action"):
            raise ConfigError(f"{what} does not fit the policy: {mismatch}. {remedy}")
