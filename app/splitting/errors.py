"""The error that splits and evaluations raise."""


class EvaluationError(ValueError):
    """The data does not allow the requested split or method. The message is shown to the user."""
