"""The `fedtwin cluster` commands, for plants and coordinators that Helm has installed in Kubernetes."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import fedtwin
from fedtwin_ui.cli import printing
from fedtwin_ui.cli.options import AsJson

if TYPE_CHECKING:
    from fedtwin.clusters.enrolment import Enrolment
    from fedtwin.clusters.release_status import ClusterStatus

cluster = typer.Typer(
    help="Check and enrol plants that run in Kubernetes.", no_args_is_help=True, rich_markup_mode=None
)
Kubeconfig = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="The kubeconfig file. By default it is $KUBECONFIG or ~/.kube/config."),
]
Context = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="The context of the kubeconfig to use. By default it is the current one."),
]


@cluster.command()
def status(
    namespace: Annotated[
        str | None,
        typer.Option(
            "--namespace",
            "-n",
            metavar="NAME",
            help="Look only in this namespace. By default, all that you may see are searched.",
        ),
    ] = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    as_json: AsJson = False,
) -> None:
    """Show whether each Helm release is ready.

    This lists each rollout, and says why a pod is not ready. The exit status is 1 unless all are ready.
    """
    found = fedtwin.cluster_status(namespace, kubeconfig=kubeconfig, context=context)
    printing.print_result(found, as_json, _print_status)
    raise typer.Exit(int(not found.ready))


@cluster.command()
def enrol(
    plant: Annotated[
        str | None,
        typer.Argument(
            metavar="[PLANT]",
            help="The plant's name at the coordinator. Without it, the command only fetches the coordinator's ca.crt.",
        ),
    ] = None,
    namespace: Annotated[
        str | None,
        typer.Option(
            "--namespace", "-n", metavar="NAME", help="The plant's namespace. By default it is that of the context."
        ),
    ] = None,
    release: Annotated[
        str | None, typer.Option(metavar="NAME", help="The plant's Helm release. By default it is PLANT.")
    ] = None,
    coordinator: Annotated[
        str | None,
        typer.Option(
            metavar="NAMESPACE/RELEASE", help="The coordinator's namespace and Helm release, if it is in this cluster."
        ),
    ] = None,
    ca_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The ca.crt of a coordinator that is not in this cluster.")
    ] = None,
    public_key: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The public key of a plant that is not in this cluster.")
    ] = None,
    key_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Use this federation.key, which the plant has already.")
    ] = None,
    new_key: Annotated[bool, typer.Option("--new-key", help="Replace the plant's key with a new one.")] = False,
    revoke: Annotated[
        bool, typer.Option("--revoke", help="Revoke the plant's key at the coordinator, for good.")
    ] = False,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help="Where to write the file for the other side. By default it is PLANT.pub or ca.crt.",
        ),
    ] = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    as_json: AsJson = False,
) -> None:
    """Enrol a plant at its coordinator.

    This creates the Secrets with the plant's key and the coordinator's certificate. If the two are in different
    clusters, run it on each side, and pass on the file that it writes. The plant's partners need its public key too.
    """
    done = fedtwin.cluster_enrol(
        plant, namespace=namespace, release=release, coordinator=coordinator, ca_file=ca_file, public_key=public_key,
        key_file=key_file, new_key=new_key, revoke=revoke, output=output, kubeconfig=kubeconfig, context=context,
    )  # fmt: skip
    printing.print_result(done, as_json, _print_enrolment)


def _print_status(cluster_status: ClusterStatus) -> None:
    for release in cluster_status.releases:
        print(f"{release.chart} {release.namespace}/{release.name}: {'ready' if release.ready else 'NOT READY'}")
        widths = [max(len(getattr(workload, key)) for workload in release.workloads) for key in ("name", "rollout")]
        for workload in release.workloads:
            print(f"  {workload.name:{widths[0]}}  {workload.rollout:{widths[1]}}  {', '.join(workload.images)}")
            for problem in workload.problems:
                print(f"    {problem}")
    for note in cluster_status.notes:
        printing.print_remark(note)


def _print_enrolment(report: Enrolment) -> None:
    for line in report.done:
        print(line)
    if report.fingerprint:
        print(f"The key's fingerprint is {report.fingerprint}.")
    if report.file:
        print(f"Wrote {report.file}, which is not secret, for the other side.")
    if report.file and report.is_plant_key:
        print(f"Send it to each partner too, who gives it to Helm: --set-file partners.{report.plant}={report.file}")
