"""`cachelet plan`."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from cachelet.cli import completion, flags, output
from cachelet.errors import InputError, OperationError


@contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """All that is read stays in use to the end, so the collector would only scan it again and again."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


@_without_garbage_collection()
def plan(
    files: flags.ManifestsOption = None,
    profiles: Annotated[
        list[str] | None,
        typer.Option(
            "--profile",
            metavar="P[:OPTIONS]",
            help="The hardware: a name from `sim profiles`, or a file.",
            autocompletion=completion.profiles,
        ),
    ] = None,
    resctrl_root: Annotated[
        Path | None, typer.Option("--resctrl-root", metavar="DIR", help="The hardware: a live or copied resctrl tree.")
    ] = None,
    config: flags.ConfigOption = None,
    node_label: flags.NodeLabelsOption = None,
    namespace: flags.NamespaceOption = "default",
    recursive: flags.RecursiveOption = False,
    max_replicas: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="At most this many pods of a workload share the node.")
    ] = None,
    format: output.OutputOption = output.Format.TABLE,
) -> None:
    """Show what manifests would get on a machine.

    It only reads, and needs no running agent. The exit status is 1 if one would refuse the config, or a pod
    would be Degraded or Rejected.

    \b
    Examples:
      cachelet plan --profile skx -f pods.yaml
      cachelet plan --profile spr:cdp --config config.yaml -f manifests/
      helm template . | cachelet plan --resctrl-root /sys/fs/resctrl -f -
    """
    from cachelet.cli import plan_view, progress
    from cachelet.outcome import State
    from cachelet.policy.config import KIND, load_config
    from cachelet.resctrl.hardware import NoResctrl, RenamedLines
    from cachelet.resctrl.real import RealResctrl
    from cachelet.sim.spec import simulate
    from cachelet.tools.plan.manifests import read_manifests
    from cachelet.tools.plan.node import plan_node, refusal_of
    from cachelet.tools.plan.pods import pods_of
    from cachelet.tools.plan.warning import INVALID, InputWarning

    profile = profiles[0] if profiles else None
    if profiles and profiles[1:]:
        raise InputError("plan shows one machine; to try several, give each --profile to `cachelet check`")
    if (profile is None) == (resctrl_root is None):
        raise InputError("name the hardware with either --profile (see `cachelet sim profiles`) or --resctrl-root")
    if config == Path("-") and config in (files or ()):
        raise InputError("--config and --filename cannot both read standard input")
    fs = RealResctrl(resctrl_root) if resctrl_root else simulate(profile or "")
    settings = load_config(config).for_node(flags.key_values("--node-label", node_label))
    warnings: list[InputWarning] = []
    with progress.shown() as report_progress:
        manifests = read_manifests(files or (), recursive, warnings, report_progress)
        # A repository may keep the config among its manifests.
        manifests = [each for each in manifests if not (config and each.in_folder and each.kind == KIND)]
        pods = pods_of(manifests, namespace, max_replicas, warnings, report_progress)
        report_progress("Planning", 0, 0)
        try:
            result = plan_node(fs, settings, pods, profile or "", list(map(str, warnings)))
        except RenamedLines as error:
            raise InputError(f"{resctrl_root}: {error}") from error
        except (NoResctrl, OSError) as error:
            remedy = "give --resctrl-root a resctrl mount, or a copy of one"
            raise InputError(f"{resctrl_root}: {error}; {remedy}") from error
    for warning in result.warnings:
        output.warn(warning)
    if format is output.Format.TABLE:
        plan_view.draw_plan(output.console(), result)
    else:
        output.emit(result, format)
    if broken := [each.origin for each in warnings if each.reason == INVALID]:
        others = f" and {len(broken) - 1} more" if broken[1:] else ""
        raise InputError(f"the plan lacks what is not valid: {broken[0]}{others}")
    if refusal := refusal_of(fs, settings):
        raise OperationError(f"{config}: an agent would refuse it: {refusal}")
    if any((pod.would or pod).state in (State.DEGRADED, State.REJECTED) for pod in result.pods.values()):
        raise typer.Exit(1)
