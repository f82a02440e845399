"""`cachelet run` and `cachelet mount`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from cachelet.cli import flags
from cachelet.daemon import options as defaults
from cachelet.errors import InputError


def run(
    config: flags.ConfigOption = None,
    resctrl_root: flags.ResctrlRootOption = defaults.DEFAULT_RESCTRL_ROOT,
    simulate: Annotated[
        str, typer.Option(metavar="PROFILE[:OPTIONS]", help="Replace resctrl by a simulated one, such as spr:cdp.")
    ] = "",
    cgroup_root: flags.CgroupRootOption = defaults.DEFAULT_CGROUP_ROOT,
    socket: flags.SocketOption = defaults.DEFAULT_SOCKET,
    nri_socket: Annotated[
        str, typer.Option(metavar="PATH", help="The runtime's NRI socket. Empty: do without NRI.")
    ] = str(defaults.DEFAULT_NRI_SOCKET),
    cri_socket: Annotated[
        Path | None,
        typer.Option(metavar="PATH", help="List the runtime's pods here, to find those that the proxy missed."),
    ] = None,
    register_proxy: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="Register with Koordinator's runtime proxy, usually /etc/runtime/hookserver.d."
        ),
    ] = None,
    kubeconfig: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Watch this API server. In a pod, --node-name is enough.")
    ] = None,
    node_name: Annotated[
        str, typer.Option(metavar="NAME", envvar="NODE_NAME", help="This node in Kubernetes; by default the host name.")
    ] = "",
    metrics_address: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="Serve /metrics, /healthz and /readyz here.")
    ] = "",
    node_label: flags.NodeLabelsOption = None,
    sweep_interval: Annotated[
        float, typer.Option(metavar="SECONDS", min=0.05, max=86400, help="How often everything is checked anew.")
    ] = defaults.DEFAULT_SWEEP_INTERVAL,
    exec_events: Annotated[
        Literal["auto", "connector", "inotify", "none"],
        typer.Option(metavar="HOW", help="How exec'd processes are caught: auto, connector, inotify or none."),
    ] = "auto",
    log_level: Annotated[
        Literal["debug", "info", "warning", "error"],
        typer.Option(metavar="LEVEL", case_sensitive=False, help="debug, info, warning or error."),
    ] = "info",
    log_format: Annotated[Literal["plain", "json"], typer.Option(metavar="FORMAT", help="plain or json.")] = "plain",
    viewer_namespace: Annotated[
        str,
        typer.Option(
            metavar="NAME",
            envvar="CACHELET_VIEWER_NAMESPACE",
            help="Also serve `kubectl cachelet`, which shows a token of this namespace's cachelet-viewer.",
        ),
    ] = "",
) -> None:
    """Run the node agent. It works with any of its sources absent.

    \b
    Examples:
      cachelet run --config /etc/cachelet/config.yaml
      cachelet run --simulate skx --socket agent.sock --cgroup-root cgroup
    """
    from cachelet.daemon.agent import Agent
    from cachelet.service import logs
    from cachelet.service.http import parse_address

    if simulate and resctrl_root != defaults.DEFAULT_RESCTRL_ROOT:
        raise InputError("--simulate replaces resctrl, so it cannot be given with --resctrl-root")
    logs.configure(log_level, as_json=log_format == "json")
    agent = Agent(
        defaults.Options(
            config=config,
            resctrl_root=resctrl_root,
            simulate=simulate,
            cgroup_root=cgroup_root,
            socket=socket.absolute(),
            nri_socket=Path(nri_socket) if nri_socket else None,
            cri_socket=cri_socket,
            proxy_registration=register_proxy,
            node_labels=flags.key_values("--node-label", node_label),
            sweep_interval=sweep_interval,
            exec_events=exec_events,
            kubeconfig=kubeconfig,
            node_name=node_name,
            metrics_address=parse_address("--metrics-address", metrics_address) if metrics_address else None,
            viewer_namespace=viewer_namespace,
        )
    )
    agent.handle_signals()
    agent.run()


def mount(
    resctrl_root: flags.ResctrlRootOption = defaults.DEFAULT_RESCTRL_ROOT,
    options: Annotated[str, typer.Option(metavar="LIST", help="Mount options: cdp, cdpl2, mba_MBps.")] = "",
) -> None:
    """Mount resctrl on the host, unless it is mounted.

    \b
    Examples:
      cachelet mount
      cachelet mount --options cdp,mba_MBps
    """
    from cachelet.resctrl.mount import mount as mount_resctrl

    mounted = mount_resctrl(resctrl_root, options)
    print(f"mounted resctrl on {resctrl_root}" if mounted else f"resctrl is already mounted on {resctrl_root}")
