"""The agent's one file: the default group's schemata from before we changed them."""

import json
import logging
from pathlib import Path

from cachelet.files import replace_text
from cachelet.resctrl import schemata
from cachelet.resctrl.hardware import Hardware
from cachelet.resctrl.schemata import BANDWIDTH, Schemata

log = logging.getLogger(__name__)

FORMAT_VERSION = 1


class DefaultGroupBackup:
    """Holds just the lines that we have changed. It is saved before the change, and deleted once all are restored."""

    def __init__(self, socket_path: Path | None) -> None:
        """The file is beside the socket. Without a socket, the backup is kept in memory."""
        self.path = socket_path and socket_path.with_name(
            socket_path.name.removesuffix(".sock") + ".default-group.json"
        )
        self.lines: Schemata = {}
        self._unit = ""
        if self.path is None:
            return
        try:
            saved = json.loads(self.path.read_bytes())
            if saved["version"] != FORMAT_VERSION:
                raise ValueError(f"it has format version {saved['version']}")
            self.lines, self._unit = schemata.parse(saved["schemata"]), saved["bandwidthUnit"]
        except FileNotFoundError:
            pass
        except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
            log.error("cannot use %s (%s); the default group's earlier schemata are unknown", self.path, error)

    def usable_on(self, hardware: Hardware) -> Schemata:
        """A mount with other options has other lines, or counts bandwidth in another unit."""
        present = hardware.unrestricted().keys() - ({BANDWIDTH} if self._unit != _unit_of(hardware) else set())
        return {name: line for name, line in self.lines.items() if name in present}

    def save(self, lines: Schemata, hardware: Hardware) -> None:
        unit = _unit_of(hardware)
        if self.path and not lines and self.lines:
            self.path.unlink(missing_ok=True)
        elif self.path and lines and (lines, unit) != (self.lines, self._unit):
            saved = {"version": FORMAT_VERSION, "schemata": schemata.render(lines), "bandwidthUnit": unit}
            replace_text(self.path, json.dumps(saved) + "\n")
        self.lines, self._unit = lines, unit


def _unit_of(hardware: Hardware) -> str:
    return hardware.bandwidth.unit.value if hardware.bandwidth else ""
