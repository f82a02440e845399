"""The constructor of a plugin that has nothing to configure."""

from cachelet.policy.fields import Field
from cachelet.scheduler.context import Context


class TakesNoParameters:
    def __init__(self, parameters: Field | None = None, context: Context | None = None) -> None:
        if parameters and parameters.value != {}:
            raise parameters.error("this plugin takes no parameters")
