"""The base of every failure that is the user's to know about."""


class TuiAgentError(Exception):
    """Its message names the cause, in words fit to show without a traceback."""
