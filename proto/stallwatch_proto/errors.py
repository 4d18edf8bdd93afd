"""The one kind of error that reaches users as a message instead of a traceback."""


class StallwatchError(Exception):
    """Its text names the cause and, where there is one, the next step."""
