"""`cachelet scheduler`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from cachelet.errors import InputError


def scheduler(
    kubeconfig: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The API server. In a pod, its ServiceAccount by default.")
    ] = None,
    listen: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="Where kube-scheduler calls. Callers are not authenticated.")
    ] = "127.0.0.1:8888",
    config: Annotated[Path | None, typer.Option(metavar="FILE", help="Plugins and profiles.")] = None,
    scheduler_name: Annotated[
        str, typer.Option(metavar="NAME", help="Handle PodScheduled=False only for this scheduler's pods.")
    ] = "",
    lease: Annotated[
        str, typer.Option(metavar="NAMESPACE/NAME", help="Act only while this host's kube-scheduler holds that lease.")
    ] = "",
    metrics_address: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="Also serve /metrics, /healthz and /readyz here.")
    ] = "",
    log_level: Annotated[
        Literal["debug", "info", "warning", "error"],
        typer.Option(metavar="LEVEL", case_sensitive=False, help="debug, info, warning or error."),
    ] = "info",
    log_format: Annotated[Literal["plain", "json"], typer.Option(metavar="FORMAT", help="plain or json.")] = "plain",
) -> None:
    """Run the extender for kube-scheduler.

    \b
    Examples:
      cachelet scheduler --kubeconfig ~/.kube/config
      cachelet scheduler --config profiles.yaml --listen 127.0.0.1:8888
    """
    from cachelet.kube.api import Api
    from cachelet.scheduler.service import Options, Scheduler
    from cachelet.service import logs
    from cachelet.service.http import parse_address

    namespace, _, name = lease.partition("/")
    if lease and (not namespace or not name or "/" in name):
        raise InputError(f"--lease: expected NAMESPACE/NAME, found {lease!r}")
    options = Options(
        listen=parse_address("--listen", listen),
        config=config,
        scheduler_name=scheduler_name,
        lease=(namespace, name) if lease else None,
        metrics_address=parse_address("--metrics-address", metrics_address) if metrics_address else None,
    )
    logs.configure(log_level, as_json=log_format == "json")
    service = Scheduler(Api(kubeconfig), options)
    service.handle_signals()
    service.run()
