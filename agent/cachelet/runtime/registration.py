"""The file by which Koordinator's runtime proxy finds a hook server."""

import json
import logging
import time
from pathlib import Path

from cachelet.errors import OperationError
from cachelet.files import replace_text

log = logging.getLogger(__name__)

FILE_NAME = "cachelet.json"

# Under Fail every registered call fails while the agent is away, so only the hooks that it uses are named.
_HOOKS = ("PreRunPodSandbox", "PostStopPodSandbox", "PreCreateContainer", "PreStartContainer", "PostStartContainer")
_REREAD_SECONDS = 1.0


def register(folder: Path, socket_path: Path, fail: bool) -> None:
    """With `fail`, the proxy fails a call that we refuse or do not answer."""
    hooks = list(_HOOKS)
    if fail:
        hooks.remove("PreRunPodSandbox")  # Otherwise no sandbox would start while the agent is down.
    document = {
        "remote-endpoint": str(socket_path.absolute()),
        "failure-policy": "Fail" if fail else "Ignore",
        "runtime-hooks": hooks,
    }
    text = json.dumps(document, indent=2) + "\n"
    path = folder / FILE_NAME
    try:
        if path.exists() and path.read_bytes() == text.encode():
            return
        folder.mkdir(parents=True, exist_ok=True)
        # Half a file would crash the proxy. It ignores the temporary file, whose name does not end in "json".
        replace_text(path, text)
    except OSError as error:
        raise OperationError(
            f"cannot register with the runtime proxy in {folder}: {error.strerror}; name a folder that can be written"
        ) from error


def stop_failing(folder: Path) -> bool:
    """Changes the policy to Ignore, so that no call fails for want of an agent. Returns True if it was Fail."""
    path = folder / FILE_NAME
    try:
        document = json.loads(path.read_bytes())
        if document["failure-policy"] != "Fail":
            return False
        register(folder, Path(document["remote-endpoint"]), fail=False)
    except FileNotFoundError:
        return False
    except (OSError, OperationError, ValueError, LookupError, TypeError) as error:
        log.warning("cannot change the failure policy in %s to Ignore: %s", path, error)
        return False
    return True


def unregister(folder: Path) -> bool:
    """Returns True if there was a registration."""
    # The proxy reads a changed file at once, if it is still there, but looks for a removed one only once a minute.
    if stop_failing(folder):
        time.sleep(_REREAD_SECONDS)
    path = folder / FILE_NAME
    try:
        path.unlink()
    except FileNotFoundError:
        return False
    except OSError as error:
        raise OperationError(f"cannot remove {path}: {error.strerror}; remove it by hand, as root") from error
    return True
