"""`crlkit explore`."""

import signal
import time
from contextlib import suppress
from pathlib import Path

from crlkit.cli.shared import DeviceFlag, DirectFlag, PluginFlag, open_run
from crlkit.core.errors import CrlkitError, import_extra
from crlkit.core.progress import say


def command(
    run: Path,
    /,
    *,
    port: int | None = None,
    direct: DirectFlag = (),
    device: DeviceFlag = "auto",
    plugin: PluginFlag = (),
) -> None:
    """Open a local page with a slider for each variable.

    Parameters
    ----------
    run
        A run folder.
    port
        The port on 127.0.0.1. By default, the first free one from 7860.
    """
    if port is not None and not 1 <= port <= 65535:
        raise CrlkitError(f"--port takes a number from 1 to 65535, but got {port}.")
    for module in ("starlette", "uvicorn"):
        import_extra(module, "explore")
    from crlkit.report.explorer import Explorer
    from crlkit.report.explorer_server import serving

    options = [*(f"--direct={edge}" for edge in direct), *(f"--plugin={module}" for module in plugin)]
    explorer = Explorer(open_run(run, plugin, device, direct), options)
    with serving(explorer, port) as address, suppress(KeyboardInterrupt):
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that uploads are deleted then too
        print(address, flush=True)
        say("Open this address in a browser. Ctrl-C stops the explorer.")
        while True:
            time.sleep(3600)
