"""Checks that the collector serves /metrics to the read token and that agents' windows arrive."""

import os
import ssl
import sys
import time
from pathlib import Path

import httpx

credentials = Path("/etc/stallwatch")
authority = credentials / "ca.crt"
token = (credentials / "read-token").read_text(encoding="utf-8-sig").strip()
client = httpx.Client(
    base_url=os.environ["URL"],
    headers={"Authorization": f"Bearer {token}"},
    verify=ssl.create_default_context(cafile=authority if authority.exists() else None),
    trust_env=False,
    timeout=30,
)


def get(path: str, **query: str) -> httpx.Response:
    expected = {"sni_hostname": os.environ["SERVER_NAME"]}
    return client.get(path, params=query, extensions=expected).raise_for_status()


def problem() -> str | None:
    try:
        get("/metrics")
        cluster = os.environ.get("CLUSTER")
        if cluster and not get("/api/v1/windows", cluster=cluster, since="5m").json()["items"]:
            return "no agent has delivered a window in the last 5 minutes: see the agents' logs"
    except httpx.HTTPError as error:
        return f"{client.base_url}: {error}"
    return None


deadline = time.monotonic() + 120
while (found := problem()) and time.monotonic() < deadline:
    time.sleep(2)
if found:
    sys.exit(found)
print("stallwatch works")
