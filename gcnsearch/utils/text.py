"""Escaping untrusted text for display."""


def escape_control_characters(text: str) -> str:
    """Replace non-printable characters with escape sequences, so that none reaches a terminal or an image."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def escape_lines(text: str) -> str:
    """Escape all control characters except newlines."""
    return "\n".join(map(escape_control_characters, text.split("\n")))
