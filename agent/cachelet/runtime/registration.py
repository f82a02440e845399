"""The file by which Koordinator's runtime proxy finds a hook server."""

import json
from pathlib import Path

from cachelet.errors import OperationError
from cachelet.files import replace_text
from cachelet.runtime.generated import hooks_pb2

FILE_NAME = "cachelet.json"


def register(folder: Path, socket_path: Path, fail: bool) -> None:
    """With `fail`, the proxy fails a call that we refuse or do not answer."""
    methods = hooks_pb2.DESCRIPTOR.services_by_name["RuntimeHookService"].methods
    hooks = [method.name.removesuffix("Hook") for method in methods]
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


def unregister(folder: Path) -> bool:
    """Returns True if there was a registration."""
    path = folder / FILE_NAME
    try:
        path.unlink()
    except FileNotFoundError:
        return False
    except OSError as error:
        raise OperationError(f"cannot remove {path}: {error.strerror}; remove it by hand, as root") from error
    return True
