"""`cachelet check`."""

from pathlib import Path
from typing import Annotated

import typer

from cachelet.cli import completion, flags, output
from cachelet.errors import InputError


def check(
    config: flags.ConfigOption = None,
    files: flags.ManifestsOption = None,
    profiles: Annotated[
        list[str] | None,
        typer.Option(
            "--profile",
            metavar="P[:OPTIONS]",
            help="A machine: a name from `sim profiles`, a profile file, or a file of ResctrlNodes. Repeatable.",
            autocompletion=completion.profiles,
        ),
    ] = None,
    cluster: Annotated[bool, typer.Option("--cluster", help="Take the machines from the cluster of this pod.")] = False,
    kubeconfig: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Take the machines from the cluster of this kubeconfig.")
    ] = None,
    node_label: flags.NodeLabelsOption = None,
    namespace: flags.NamespaceOption = "default",
    recursive: flags.RecursiveOption = False,
    strict: Annotated[bool, typer.Option("--strict", help="Exit with 1 for a warning too.")] = False,
    format: output.OutputOption = output.Format.TABLE,
) -> None:
    """Check a config and manifests on every machine, for CI.

    Each workload is judged alone. The exit status is 1 if an agent would refuse the config, or reject or degrade a pod.

    \b
    Examples:
      cachelet check --config config.yaml -f manifests/ --profile skx
      cachelet check --config config.yaml --profile skx --profile spr:cdp
      kubectl get resctrlnodes,nodes -o yaml > nodes.yaml
      cachelet check --config config.yaml --profile nodes.yaml --strict
    """
    from cachelet.api.check import Severity
    from cachelet.cli import check_view, progress
    from cachelet.kube.api import Api
    from cachelet.policy.document import name_of, read_file
    from cachelet.tools.check import run
    from cachelet.tools.check.config import ConfigSource
    from cachelet.tools.check.machines import Fleet
    from cachelet.tools.plan.manifests import read_manifests
    from cachelet.tools.plan.warning import InputWarning

    if not (profiles or cluster or kubeconfig):
        raise InputError("name the machines with --profile (see `cachelet sim profiles`), or --kubeconfig")
    if not (config or files):
        raise InputError("there is nothing to check; give --config, --filename or both")
    if [str(each) for each in (config, *(files or ()), *(profiles or ()))].count("-") > 1:
        raise InputError("only one of --config, --filename and --profile can read standard input")
    source = ConfigSource(name_of(config), read_file(config)) if config else ConfigSource("", "")
    fleet, labels = Fleet(), flags.key_values("--node-label", node_label) or None
    for profile in profiles or ():
        fleet.add_profile(profile, labels)
    if cluster or kubeconfig:
        fleet.add_cluster(Api(kubeconfig))
    unread: list[InputWarning] = []
    with progress.shown() as report_progress:
        manifests = read_manifests(files or (), recursive, unread, report_progress)
    if files and not fleet.machines:
        cause = fleet.findings[0].message if fleet.findings else "the cluster describes no machine with resctrl"
        raise InputError(f"{cause}; name one to check the manifests on with --profile")
    with progress.shown() as report_progress:
        report = run.check(source, manifests, fleet, namespace, unread, report_progress)
    if format is output.Format.TABLE:
        check_view.draw_report(report)
    else:
        output.emit(report, format)
    if any(strict or finding.severity is Severity.ERROR for finding in report.findings):
        raise typer.Exit(1)
