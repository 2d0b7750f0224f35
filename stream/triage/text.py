"""Ids and attributes are hostile text. Importing this loads nothing heavy."""


def printable(text: str) -> str:
    r"""Text with its control characters spelled out, so that it cannot steer a terminal.

    Examples
    --------
    >>> print(printable("caf\xe9\x1b[2J\n\u202e"))
    café\x1b[2J\n\u202e
    """
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
