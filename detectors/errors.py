"""The exceptions that oddedge raises on purpose."""


class OddedgeError(Exception):
    """A fault whose message tells the user what went wrong and what to do next."""


class InvalidEdgesError(OddedgeError, ValueError):
    """Columns that cannot form an edge batch."""


class MethodError(OddedgeError):
    """A window method raised an exception, which is this one's cause."""


class InvalidOptionError(OddedgeError, ValueError):
    """An option outside its range, or a name that is not known."""
