"""The HTTP status of each kind of error, for JSON and for pages alike."""

from stallwatch_collector.model.errors import NotFoundError, StoreUnavailableError

_STATUSES = {StoreUnavailableError: 503, NotFoundError: 404}


def status_of(error: Exception) -> int:
    return next((code for kind, code in _STATUSES.items() if isinstance(error, kind)), 400)
