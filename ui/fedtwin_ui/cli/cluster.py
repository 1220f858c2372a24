"""The commands for plants and coordinators that Helm has installed."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import fedtwin
from fedtwin_ui.cli import printing
from fedtwin_ui.cli.options import AsJson

if TYPE_CHECKING:
    from fedtwin.clusters.enrolment import Enrolment
    from fedtwin.clusters.rollouts import ClusterStatus

cluster = typer.Typer(help="Plants and coordinators in Kubernetes.", no_args_is_help=True, rich_markup_mode=None)
Kubeconfig = Annotated[Path | None, typer.Option(metavar="FILE", help="By default $KUBECONFIG or ~/.kube/config.")]
Context = Annotated[str | None, typer.Option(metavar="NAME", help="Of the kubeconfig; by default its current one.")]


@cluster.command()
def status(
    namespace: Annotated[
        str | None, typer.Option("--namespace", "-n", metavar="NAME", help="By default all that you may see.")
    ] = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    as_json: AsJson = False,
) -> None:
    """Each release's rollout, and why a pod is not ready. Exits with 1 unless all are ready."""
    found = fedtwin.cluster_status(namespace, kubeconfig=kubeconfig, context=context)
    printing.result(found, as_json, _status)
    raise typer.Exit(int(not found.ready))


@cluster.command()
def enrol(
    plant: Annotated[
        str | None, typer.Argument(metavar="[PLANT]", help="Without it, only get the coordinator's ca.crt.")
    ] = None,
    namespace: Annotated[
        str | None, typer.Option("--namespace", "-n", metavar="NAME", help="The plant's; by default the context's.")
    ] = None,
    release: Annotated[str | None, typer.Option(metavar="NAME", help="The plant's; by default PLANT.")] = None,
    coordinator: Annotated[str | None, typer.Option(metavar="NAMESPACE/RELEASE", help="If in this cluster.")] = None,
    ca_file: Annotated[Path | None, typer.Option(metavar="FILE", help="Of a coordinator elsewhere.")] = None,
    public_key: Annotated[Path | None, typer.Option(metavar="FILE", help="Of a plant elsewhere.")] = None,
    key_file: Annotated[Path | None, typer.Option(metavar="FILE", help="A federation.key that the plant has.")] = None,
    new_key: Annotated[bool, typer.Option("--new-key", help="Replace the plant's key.")] = False,
    revoke: Annotated[bool, typer.Option("--revoke", help="Cut the plant off at the coordinator.")] = False,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="To send; by default PLANT.pub or ca.crt.")
    ] = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    as_json: AsJson = False,
) -> None:
    """Make a plant's key and certificate Secrets, and enrol it at its coordinator."""
    done = fedtwin.cluster_enrol(
        plant, namespace=namespace, release=release, coordinator=coordinator, ca_file=ca_file, public_key=public_key,
        key_file=key_file, new_key=new_key, revoke=revoke, output=output, kubeconfig=kubeconfig, context=context,
    )  # fmt: skip
    printing.result(done, as_json, _enrolment)


def _status(found: ClusterStatus) -> None:
    for release in found.releases:
        print(f"{release.chart} {release.namespace}/{release.name}: {'ready' if release.ready else 'NOT READY'}")
        widths = [max(len(getattr(each, key)) for each in release.workloads) for key in ("name", "rollout")]
        for each in release.workloads:
            print(f"  {each.name:{widths[0]}}  {each.rollout:{widths[1]}}  {', '.join(each.images)}")
            for problem in each.problems:
                print(f"    {problem}")
    for note in found.notes:
        printing.say(note)


def _enrolment(report: Enrolment) -> None:
    for line in report.done:
        print(line)
    if report.fingerprint:
        print(f"The key's fingerprint is {report.fingerprint}.")
    if report.file:
        print(f"Wrote {report.file}, which is not secret, for the other side.")
