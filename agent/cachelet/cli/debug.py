"""`cachelet debug`: acting as the container runtime towards an agent."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from cachelet.cli import completion, flags, output, signals
from cachelet.daemon.options import DEFAULT_SOCKET
from cachelet.errors import InputError, OperationError
from cachelet.text import printable

if TYPE_CHECKING:
    from cachelet.api.pod import PodStatus
    from cachelet.tools.debug.pods import DebugRuntime

app = typer.Typer(no_args_is_help=True, rich_markup_mode=None)

PodArgument = Annotated[str, typer.Argument(metavar="POD", help="[NAMESPACE/]NAME", autocompletion=completion.pods)]
NamespaceOption = Annotated[str, typer.Option("--namespace", "-n", metavar="NAME", help="For a name without one.")]


@app.callback()
def _debug() -> None:
    """Start and stop pods against an agent, without Kubernetes.

    Each pod is a real process, reported through the gRPC hooks. The agent's --cgroup-root must be a plain folder.

    \b
    Examples:
      cachelet debug start web -a cachelet.io/cache=25%
      cachelet debug replay slots --simulate
    """


@contextmanager
def _runtime(socket: Path) -> Iterator["DebugRuntime"]:
    from cachelet.runtime.client import AgentClient
    from cachelet.tools.debug.pods import DebugRuntime

    with signals.exit_on_signal(), AgentClient(socket) as client:
        yield DebugRuntime(client, socket)


@app.command()
def start(
    pod: Annotated[str, typer.Argument(metavar="POD", help="[NAMESPACE/]NAME")],
    annotation: Annotated[
        list[str] | None, typer.Option("--annotation", "-a", metavar="KEY=VALUE", help="Repeatable.")
    ] = None,
    label: Annotated[list[str] | None, typer.Option("--label", "-l", metavar="KEY=VALUE", help="Repeatable.")] = None,
    qos: Annotated[
        Literal["Guaranteed", "Burstable", "BestEffort"],
        typer.Option(metavar="CLASS", case_sensitive=False, help="Guaranteed, Burstable or BestEffort."),
    ] = "Burstable",
    threads: Annotated[int, typer.Option(metavar="N", help="How many threads its process has.")] = 1,
    load: Annotated[float, typer.Option(metavar="SHARE", help="How much of one core it uses, 0 to 1.")] = 0,
    namespace: NamespaceOption = "default",
    socket: flags.SocketOption = DEFAULT_SOCKET,
    format: output.OutputOption = output.Format.TABLE,
) -> None:
    """Start a pod, which runs until it is stopped.

    \b
    Examples:
      cachelet debug start web -a cachelet.io/cache=25% --threads 4
      cachelet debug start jobs/hog --qos BestEffort --load 1
    """
    from cachelet.tools.debug.pods import MAX_THREADS, PodSpec, pod_key

    if not 1 <= threads <= MAX_THREADS:
        raise InputError(f"--threads: expected 1 to {MAX_THREADS}, found {threads}")
    if not 0 <= load <= 1:
        raise InputError(f"--load: expected 0 to 1, found {load:g}")
    annotations, labels = flags.key_values("--annotation", annotation), flags.key_values("--label", label)
    spec = PodSpec(pod_key(pod, namespace), annotations, labels, qos, threads, load)
    with _runtime(socket) as runtime:
        _print_outcome(runtime, spec.key, "started", runtime.start(spec), format)


@app.command()
def annotate(
    pod: PodArgument,
    changes: Annotated[list[str], typer.Argument(metavar="KEY=VALUE...", help="KEY- removes an annotation.")],
    namespace: NamespaceOption = "default",
    socket: flags.SocketOption = DEFAULT_SOCKET,
    format: output.OutputOption = output.Format.TABLE,
) -> None:
    """Change a running pod's annotations.

    \b
    Examples:
      cachelet debug annotate web cachelet.io/bandwidth=30%
      cachelet debug annotate web cachelet.io/cache-
    """
    from cachelet.tools.debug.pods import pod_key

    removals = [change for change in changes if change.endswith("-") and "=" not in change]
    values = flags.key_values("annotate", [change for change in changes if change not in removals])
    key = pod_key(pod, namespace)
    with _runtime(socket) as runtime:
        status = runtime.annotate(key, {**values, **{removal[:-1]: None for removal in removals}})
        _print_outcome(runtime, key, "annotated", status, format)


@app.command()
def stop(
    pods: Annotated[
        list[str] | None, typer.Argument(metavar="[POD]...", help="[NAMESPACE/]NAME", autocompletion=completion.pods)
    ] = None,
    every_pod: Annotated[bool, typer.Option("--all", help="Stop every debug pod.")] = False,
    namespace: NamespaceOption = "default",
    socket: flags.SocketOption = DEFAULT_SOCKET,
) -> None:
    """Stop pods. Their processes end even if the agent is down.

    \b
    Examples:
      cachelet debug stop web jobs/hog
      cachelet debug stop --all
    """
    from cachelet.tools.debug.pods import pod_key

    if bool(pods) == every_pod:
        raise InputError("name the pods to stop, or give --all")
    with _runtime(socket) as runtime:
        for key in runtime.stop_each(pod_key(name, namespace) for name in pods or runtime.pods()):
            print(f"{key} stopped")


@app.command("list")
def list_pods(socket: flags.SocketOption = DEFAULT_SOCKET, format: output.OutputOption = output.Format.TABLE) -> None:
    """List the pods that `debug start` has started.

    \b
    Examples:
      cachelet debug list -o json | jq '.pods["default/web"].pid'
    """
    with _runtime(socket) as runtime:
        pods = runtime.describe_pods()
    if format is not output.Format.TABLE:
        output.emit(pods, format)
        return
    from cachelet.cli import debug_view

    debug_view.draw_pods(output.console(), pods)


@app.command()
def replay(
    name: Annotated[
        str,
        typer.Argument(
            metavar="SCENARIO", help="A name from `debug scenarios`, or a file.", autocompletion=completion.scenarios
        ),
    ],
    simulate: Annotated[
        bool, typer.Option("--simulate", help="Use an agent of its own, with the scenario's profile and config.")
    ] = False,
    keep: Annotated[bool, typer.Option("--keep", help="Leave the pods running at the end.")] = False,
    timeout: Annotated[float, typer.Option(metavar="SECONDS", help="How long an expectation may take.")] = 5,
    socket: flags.SocketOption = DEFAULT_SOCKET,
    format: output.OutputOption = output.Format.TABLE,
) -> None:
    """Run a scenario. The exit status is 1 if an expectation is not met.

    \b
    Examples:
      cachelet debug replay exclusive --simulate
      cachelet debug replay incident.yaml --keep
    """
    from cachelet.api.debug import ReplayReport
    from cachelet.cli import debug_view
    from cachelet.service import logs
    from cachelet.tools.debug.daemon import simulated_daemon
    from cachelet.tools.debug.replay import replaying
    from cachelet.tools.debug.scenario import load_scenario

    if simulate and keep:
        raise InputError("--keep needs an agent that stays, so it cannot be given with --simulate")
    if not 0 <= timeout <= 3600:
        raise InputError(f"--timeout: expected 0 to 3600 seconds, found {timeout:g}")
    scenario, results = load_scenario(name), []
    logs.configure("error", as_json=False)
    with signals.exit_on_signal(), ExitStack() as stack:
        if simulate:
            runtime = stack.enter_context(simulated_daemon(scenario.profile, scenario.config)).runtime
        else:
            runtime = stack.enter_context(_runtime(socket))
        for result in stack.enter_context(replaying(scenario, runtime, keep, timeout)):
            results.append(result)
            if format is output.Format.TABLE:
                debug_view.draw_step(output.console(), result, max(len(step.spec.key) for step in scenario.steps))
    failed = sum(bool(result.unmet) for result in results)
    if format is not output.Format.TABLE:
        output.emit(ReplayReport(scenario.profile if simulate else "", tuple(results)), format)
    elif not failed:
        print(printable(f"Every step went as expected{f', on a simulated {scenario.profile}' if simulate else ''}."))
    if failed:
        needs = f"{scenario.profile}{' and its own config' if scenario.config else ''}"
        hint = "" if simulate else f"; the scenario was written for {needs}, which --simulate provides"
        raise OperationError(f"{failed} of {len(results)} steps did not go as expected{hint}")


@app.command()
def scenarios(
    name: Annotated[
        str | None, typer.Argument(metavar="[NAME]", help="Print this one's file.", autocompletion=completion.scenarios)
    ] = None,
) -> None:
    """List the shipped scenarios, or print one.

    \b
    Examples:
      cachelet debug scenarios
      cachelet debug scenarios edits > mine.yaml
    """
    from cachelet.policy.document import nearest, quote
    from cachelet.tools.debug.scenario import load_scenario, shipped

    if name is None:
        table = output.table("NAME", "CONFIG", "DESCRIPTION")
        for each in shipped():
            scenario = load_scenario(each)
            table.add_row(each, "its own" if scenario.config else "none", scenario.description)
        output.console().print(table)
    elif name in shipped():
        print(shipped()[name].read_text(encoding="utf-8"), end="")
    else:
        raise InputError(f"there is no scenario {quote(name)}; {nearest(name, shipped())}")


def _print_outcome(runtime: "DebugRuntime", key: str, verb: str, pod: "PodStatus", format: output.Format) -> None:
    from cachelet.cli import debug_view

    if format is output.Format.TABLE:
        debug_view.draw_outcome(output.console(), f"{key} {verb}: ", pod)
    else:
        output.emit_json_value(runtime.pod_entry(key, pod), format)
