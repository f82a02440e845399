"""Showing text that a tenant or a peer chose."""


def printable(text: str) -> str:
    """Spell out the characters that a terminal or a log reader would act on."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
