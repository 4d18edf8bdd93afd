"""Queries a Prometheus server. No message from here holds a credential."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import httpx
import numpy as np
import tenacity

from stallwatch_collector.model.arrays import Floats
from stallwatch_proto.certificates import trusting
from stallwatch_proto.errors import StallwatchError
from stallwatch_proto.text import printable

MAX_STEPS = 10_000  # Prometheus refuses a range of over 11,000 points a series.
_TIMEOUT = httpx.Timeout(150, connect=10)  # Prometheus gives up on a query after two minutes.
_PASSING_STATUSES = (429, 502, 503, 504)
_THANOS_RESOLUTIONS = {300_000: "5m", 3_600_000: "1h"}
_MOST_WARNINGS = 5
_LONGEST_QUERY_IN_A_URL = 3000  # Proxies refuse URLs of 8 kB, and some allow nothing but GET.

Labels = Mapping[str, str]


class Steps(NamedTuple):
    """Consecutive spans of one length."""

    start_ms: int
    step_ms: int
    length: int
    resolution_ms: int = 0
    """How coarse the stored samples may be; 0 for the scrapes themselves."""

    @property
    def end_ms(self) -> int:
        return self.start_ms + self.length * self.step_ms

    def part(self, first: int, length: int) -> "Steps":
        length = min(length, self.length - first)
        return self._replace(start_ms=self.start_ms + first * self.step_ms, length=length)


class Series(NamedTuple):
    labels: Labels
    values: Floats
    """One for each step, evaluated at its end; NaN where there is none."""

    def count_read(self) -> int:
        return int(np.count_nonzero(~np.isnan(self.values)))


@dataclass(frozen=True, slots=True)
class Access:
    token: str | None = field(default=None, repr=False)
    user: str | None = None
    password: str | None = field(default=None, repr=False)
    tenant: str | None = None
    ca_file: Path | None = None


class _TooMuchError(StallwatchError):
    """The server would answer a shorter range."""


def _parsed(url: str) -> httpx.URL:
    try:
        parsed = httpx.URL(url if "://" in url else f"http://{url}")
    except httpx.InvalidURL:
        parsed = httpx.URL()
    # A slash in a password makes the rest of it look like a path, which would then be shown.
    if parsed.scheme not in ("http", "https") or not parsed.host or b"@" in parsed.raw_path:
        raise StallwatchError("the Prometheus URL is not valid; write it like http://HOST:9090")
    return parsed


class PrometheusServer:
    def __init__(self, url: str, access: Access) -> None:
        parsed = _parsed(url)
        path = parsed.path.rstrip("/")
        for page in ("/graph", "/query_range", "/query", "/api/v1"):  # As pasted from a browser.
            path = path.removesuffix(page)
        self.url = f"{parsed.scheme}://{parsed.netloc.decode()}{path}"
        """Without credentials, so fit to show and to store."""
        self.warnings: list[str] = []
        user, password = access.user or parsed.username, access.password or parsed.password
        if access.token and (user or password):
            raise StallwatchError("give Prometheus a token, or a user and a password, not both")
        basic = (os.fsencode(user), os.fsencode(password)) if user or password else None
        headers = {"Authorization": f"Bearer {access.token}"} if access.token else {}
        if access.tenant:
            if not (access.tenant.isascii() and access.tenant.isprintable()):
                raise StallwatchError("a tenant must be one line of printable ASCII")
            headers["X-Scope-OrgID"] = access.tenant.strip()
        verify = trusting(access.ca_file)
        self._http = httpx.Client(auth=basic, headers=headers, timeout=_TIMEOUT, verify=verify)

    def close(self) -> None:
        self._http.close()

    def sample_times_ms(self, range_selector: str, at_ms: int) -> list[list[int]]:
        """When each selected series was scraped."""
        result = self._get("query", {"query": range_selector, "time": _seconds(at_ms)})
        return [[round(at * 1000) for at, _ in each["values"]] for each in result]

    def query_steps(self, query: str, steps: Steps) -> list[Series]:
        found: dict[tuple[tuple[str, str], ...], Series] = {}
        for each in self._query_range(query, steps):
            key = tuple(sorted(each["metric"].items()))
            if key not in found:
                found[key] = Series(each["metric"], np.full(steps.length, np.nan))
            ends, texts = zip(*each["values"], strict=True)
            at = np.rint((np.array(ends) * 1000 - steps.start_ms) / steps.step_ms) - 1
            inside = (at >= 0) & (at < steps.length)
            values = np.fromiter(map(float, texts), np.float64, len(texts))
            found[key].values[at[inside].astype(np.int64)] = values[inside]
        return [found[key] for key in sorted(found)]

    def _query_range(self, query: str, steps: Steps) -> list[Any]:
        parameters = {
            "query": query,
            "start": _seconds(steps.start_ms + steps.step_ms),
            "end": _seconds(steps.end_ms),
            "step": _seconds(steps.step_ms),
        }
        if steps.resolution_ms:
            parameters["max_source_resolution"] = _THANOS_RESOLUTIONS[steps.resolution_ms]
        try:
            return self._get("query_range", parameters)
        except _TooMuchError:
            if not (half := steps.length // 2):
                raise
        halves = steps.part(0, half), steps.part(half, steps.length)
        return [series for each in halves for series in self._query_range(query, each)]

    def _get(self, endpoint: str, parameters: dict[str, str]) -> list[Any]:
        # Else Thanos answers without the stores that are down, and their time looks quiet.
        whole = parameters | {"partial_response": "false"}
        response = self._request(f"{self.url}/api/v1/{endpoint}", whole)
        status = f"{self.url} answered {response.status_code} {response.reason_phrase}"
        if response.status_code in (401, 403):
            raise StallwatchError(
                f"{status}; check --prometheus-token, or --prometheus-user and its password"
            )
        if response.is_redirect:
            raise StallwatchError(f"{status}; give the address that it redirects to")
        try:
            answer = response.json()
            if answer["status"] == "success":
                self._keep(answer.get("warnings") or ())
                return list(answer["data"]["result"])
            cause = str(answer["error"])
        except (ValueError, KeyError, TypeError):
            raise StallwatchError(
                f"{status}, but not as Prometheus's query API does; "
                "give the server's address, not an exporter's or Grafana's"
            ) from None
        too_much = any(word in cause for word in ("too many samples", "exceeded", "timed out"))
        raise (_TooMuchError if too_much else StallwatchError)(f"{status}: {printable(cause, 300)}")

    def _keep(self, warnings: Iterable[object]) -> None:
        for text in (printable(str(each), 200) for each in warnings):
            known = text in self.warnings or text.startswith("PromQL info")  # Of style, not data.
            if not known and len(self.warnings) < _MOST_WARNINGS:
                self.warnings.append(text)

    def _request(self, url: str, parameters: dict[str, str]) -> httpx.Response:
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_result(
                lambda response: response.status_code in _PASSING_STATUSES
            )
            | tenacity.retry_if_exception_type(
                (httpx.ReadError, httpx.WriteError, httpx.ProtocolError)
            ),
            wait=tenacity.wait_exponential(0.5, exp_base=4),
            stop=tenacity.stop_after_attempt(4),
            retry_error_callback=lambda last: last.outcome and last.outcome.result(),
        )
        try:
            if len(parameters["query"]) > _LONGEST_QUERY_IN_A_URL:
                return retrying(self._http.post, url, data=parameters)
            return retrying(self._http.get, url, params=parameters)
        except httpx.HTTPError as error:
            cause = str(error) or type(error).__name__
            raise StallwatchError(f"cannot reach {self.url}: {cause}") from None


def _seconds(ms: int) -> str:
    return f"{ms / 1000:.3f}"
