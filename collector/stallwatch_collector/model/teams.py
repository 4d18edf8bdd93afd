"""Readers who may see only some owners: their tokens, and the users that a sign-on proxy names."""

import hashlib
import secrets
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from stallwatch_proto.errors import StallwatchError
from stallwatch_proto.wire import is_name

TOKEN_PREFIX = "swt_"  # Tells it from the collector's own tokens, also to secret scanners.
ANY = "*"
Secret = str | Callable[[], tuple[str, ...]]
"""A token, or what gives the tokens that count at this moment."""
Grants = frozenset[tuple[str, str]]
"""Pairs of cluster and owner."""


def parse_grant(text: str, default_cluster: str = "") -> tuple[str, str]:
    """`CLUSTER/OWNER`. A cluster's name may hold slashes, as a cloud's ids do."""
    cluster, slash, owner = text.rpartition("/")
    pair = (cluster if slash else default_cluster).strip(), owner.strip()
    if not all(map(is_name, pair)):
        raise StallwatchError(f"{text[:80]!r} is not CLUSTER/OWNER, like default/vision")
    return pair


def new_secret() -> str:
    return TOKEN_PREFIX + secrets.token_urlsafe(32)


def digest_of(secret: str) -> str:
    """All that is stored of a token. It is random, so a slow hash would add nothing."""
    return hashlib.sha256(secret.encode()).hexdigest()


@dataclass(frozen=True, slots=True)
class TeamToken:
    id: int
    name: str
    grants: Grants
    created_ms: int
    expires_ms: int | None

    def has_expired(self, now_ms: int) -> bool:
        return self.expires_ms is not None and self.expires_ms <= now_ms


class GrantRule(NamedTuple):
    kind: str
    """`user` or `group`."""
    name: str
    grant: tuple[str, str] | None
    """None for everything that the read token sees."""

    @classmethod
    def parse(cls, text: str) -> Self:
        who, _, what = text.rpartition("=")  # A directory's group names hold equals signs.
        kind, _, name = (part.strip() for part in who.partition(":"))
        if kind not in ("user", "group") or not name:
            raise StallwatchError(
                f"{text[:80]!r} is not user:NAME=CLUSTER/OWNER or group:NAME=CLUSTER/OWNER"
            )
        grant = None if what.strip() == ANY else parse_grant(what)
        if grant and (grant[0] == ANY or (grant[1] == ANY and name != ANY)):
            raise StallwatchError(
                f"{text[:80]!r}: name each cluster and owner, or give =* for everything"
            )
        return cls(kind, name, grant)


@dataclass(frozen=True, slots=True)
class SignOn:
    """A proxy that has signed the user on. Its token proves that the headers are its own."""

    token: Secret = field(repr=False)
    rules: tuple[GrantRule, ...]
    user_header: str
    groups_header: str

    def grants_of(self, user: str, groups: Iterable[str]) -> Grants | None:
        """None for everything. In `group:*=prod/*`, the owner is the group's own name."""
        names = {"user": {user}, "group": set(groups)}
        found = set()
        for kind, wanted, grant in self.rules:
            for name in names[kind] if wanted == ANY else names[kind] & {wanted}:
                if grant is None:
                    return None
                found.add((grant[0], name if grant[1] == ANY else grant[1]))
        return frozenset(found)
