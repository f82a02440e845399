"""Go tells a number from a text by its quotes, so an import has to know which scalars had none."""

import re

from cachelet.policy.fields import Field

_NOT_TEXT = re.compile(r"[-+]?[0-9]+(?:\.[0-9]*)?|0x[0-9a-f]+|true|false|yes|no|on|off", re.IGNORECASE)


class Unquoted(str):
    """A YAML scalar without quotes, or a number or a boolean of JSON."""


def is_number_or_boolean(field: Field) -> bool:
    return isinstance(field.value, Unquoted) and bool(_NOT_TEXT.fullmatch(field.value))
