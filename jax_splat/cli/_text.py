"""Prints names and messages that come from users and their files."""


def printable(text: object) -> str:
    """One line, with control characters spelled out so that a terminal does not obey them."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in str(text))


def explanation(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename is not None:
        return f"{error.filename}: {error.strerror}."
    return str(error)
