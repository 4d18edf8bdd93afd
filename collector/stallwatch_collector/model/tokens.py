"""The secrets that let a client read or write."""

import hmac
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from stallwatch_collector.model.teams import Secret, SignOn


class TokenRefusal(NamedTuple):
    reason: str
    is_known: bool
    """The token is a true one, but for something else."""


@dataclass(frozen=True, slots=True)
class Tokens:
    read: Secret | None = field(default=None, repr=False)
    write: Secret | None = field(default=None, repr=False)
    sign_on: SignOn | None = None

    def refusal(self, offered: str, action: Literal["read", "write"]) -> TokenRefusal | None:
        """None where it is the right token, or the action needs none."""
        other = "write" if action == "read" else "read"
        secrets = {"read": self.read, "write": self.write}
        if not secrets[action] or matches(offered, secrets[action]):
            return None
        if matches(offered, secrets[other]):
            return TokenRefusal(f"the {other} token may not {action}; use the {action} token", True)
        return TokenRefusal(f"the {action} token is {'wrong' if offered else 'missing'}", False)


def current(secret: Secret | None) -> tuple[str, ...]:
    return secret() if callable(secret) else (secret,) if secret else ()


def matches(offered: str, secret: Secret | None) -> bool:
    given = offered.encode(errors="replace")
    return any(hmac.compare_digest(given, token.encode()) for token in current(secret))
