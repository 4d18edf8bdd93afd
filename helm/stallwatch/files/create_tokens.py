"""Creates the Secret named on the command line, with two random tokens, unless it exists."""

import secrets
import ssl
import sys
from pathlib import Path

import httpx

account = Path("/var/run/secrets/kubernetes.io/serviceaccount")
namespace, name = (account / "namespace").read_text(), sys.argv[1]
response = httpx.post(
    f"https://kubernetes.default.svc/api/v1/namespaces/{namespace}/secrets",
    headers={"Authorization": f"Bearer {(account / 'token').read_text()}"},
    json={
        "metadata": {"name": name, "labels": {"app.kubernetes.io/name": "stallwatch"}},
        "stringData": {key: secrets.token_urlsafe() for key in ("write-token", "read-token")},
    },
    verify=ssl.create_default_context(cafile=account / "ca.crt"),
    trust_env=False,
    timeout=30,
)
if response.status_code == httpx.codes.CONFLICT:
    print(f"kept {name}")
elif response.is_success:
    print(f"created {name}")
else:
    sys.exit(f"cannot create {name}: {response.text}")
