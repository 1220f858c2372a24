"""The commands for people, tokens and the audit log."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import fedtwin
from fedtwin_ui.cli import printing
from fedtwin_ui.cli.options import HERE, AsJson, PlantFolder

if TYPE_CHECKING:
    from fedtwin.access.accounts import AccountEntry
    from fedtwin.access.trail import AuditRecord

users = typer.Typer(help="List the people and displays, or change who may do what.", invoke_without_command=True)
tokens = typer.Typer(help="List, add or remove the API's tokens.", invoke_without_command=True)

_ROLE_HELP = "viewer, operator, developer or administrator; with :UNIT, for that unit only. May be repeated."
Roles = Annotated[list[str], typer.Option("--role", metavar="ROLE[:UNIT]", help=_ROLE_HELP)]
LinkPort = Annotated[int, typer.Option(min=1, max=65535, help="The server's, if plant.toml has no access.url.")]


def _folder(context: typer.Context, plant: Path) -> Path:
    """-p may stand before the subcommand or after it."""
    return Path(context.obj) if plant == HERE else plant


@users.callback()
def list_users(context: typer.Context, plant: PlantFolder = HERE, as_json: AsJson = False) -> None:
    context.obj = plant
    if not context.invoked_subcommand:
        printing.result(list(fedtwin.users(plant)), as_json, _users)


@users.command("add")
def add_user(
    context: typer.Context,
    name: str,
    role: Roles,
    display: Annotated[bool, typer.Option("--display", help="A screen that stays signed in, as a viewer.")] = False,
    plant: PlantFolder = HERE,
    port: LinkPort = 8050,
) -> None:
    """Add a person or a display, and print their one-time link."""
    _link(fedtwin.users(_folder(context, plant), port=port).add(name, *role, display=display))


@users.command()
def link(context: typer.Context, name: str, plant: PlantFolder = HERE, port: LinkPort = 8050) -> None:
    """Print a new one-time link: to choose a new password, or to set a display up."""
    _link(fedtwin.users(_folder(context, plant), port=port).link(name))


@users.command()
@tokens.command()
def grant(context: typer.Context, name: str, role: Roles, plant: PlantFolder = HERE) -> None:
    """Give further roles."""
    fedtwin.users(_folder(context, plant)).grant(name, *role)


@users.command()
@tokens.command()
def revoke(context: typer.Context, name: str, role: Roles, plant: PlantFolder = HERE) -> None:
    """Take roles away, at once."""
    fedtwin.users(_folder(context, plant)).revoke(name, *role)


@users.command()
def sign_out(context: typer.Context, name: str, plant: PlantFolder = HERE) -> None:
    """End all their sessions and links."""
    fedtwin.users(_folder(context, plant)).sign_out(name)


@users.command("remove")
def remove_user(context: typer.Context, name: str, plant: PlantFolder = HERE) -> None:
    """Remove a person or a display. What they did stays in the audit log."""
    fedtwin.users(_folder(context, plant)).remove(name)


@tokens.callback()
def list_tokens(context: typer.Context, plant: PlantFolder = HERE, as_json: AsJson = False) -> None:
    context.obj = plant
    if not context.invoked_subcommand:
        printing.result(list(fedtwin.tokens(plant)), as_json, _tokens)


@tokens.command("add")
def add_token(
    context: typer.Context,
    name: str,
    role: Roles,
    days: Annotated[int | None, typer.Option(help="It ends after so many; by default never.")] = None,
    plant: PlantFolder = HERE,
) -> None:
    """Print a new token, for the header `Authorization: Bearer`. It cannot be shown again."""
    print(fedtwin.tokens(_folder(context, plant)).add(name, *role, days=days))


@tokens.command("remove")
def remove_token(context: typer.Context, name: str, plant: PlantFolder = HERE) -> None:
    """End a token, at once."""
    fedtwin.tokens(_folder(context, plant)).remove(name)


def audit(
    text: Annotated[list[str] | None, typer.Argument(help="Only records that hold all these words.")] = None,
    plant: PlantFolder = HERE,
    action: Annotated[str, typer.Option(help="Such as sign-in, role, set-point, price, promotion or federation.")] = "",
    user: Annotated[str, typer.Option(metavar="NAME")] = "",
    unit: Annotated[str, typer.Option("--unit", metavar="UNIT")] = "",
    since: Annotated[str, typer.Option(metavar="TIME", help="A day, or 2026-03-01T10:15, in the plant's zone.")] = "",
    until: Annotated[str, typer.Option(metavar="TIME", help="Before this time.")] = "",
    newest: Annotated[int, typer.Option(min=1, max=10**9, help="How many to list.")] = 100,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Save all that match, as CSV.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Search the audit log: who did what, and when."""
    words = " ".join(text or ())
    found = fedtwin.audit(
        plant, words, action=action, user=user, unit=unit, since=since, until=until, newest=newest, output=output
    )
    if output:
        printing.say(f"Wrote {len(found):,} records to {output}.")
    if as_json or not output:
        printing.result(found, as_json, _records)
    if len(found) == newest and not output:
        printing.say(f"These are the newest {newest:,}: --newest lists more.")


def _link(url: str) -> None:
    printing.say("This link works once, within a day:")
    print(url)


def _users(entries: "list[AccountEntry]") -> None:
    rows = [
        [it.name, it.kind, ", ".join([*it.roles, *(f"{role} (group)" for role in it.group_roles)]), it.signed_in or ""]
        for it in entries
    ]
    printing.table(["name", "kind", "roles", "last sign-in"], rows)


def _tokens(entries: "list[AccountEntry]") -> None:
    rows = [[it.name, ", ".join(it.roles), it.created, it.expires or "never"] for it in entries]
    printing.table(["name", "roles", "created", "ends"], rows)


def _records(records: "list[AuditRecord]") -> None:
    for it in records:
        place = f"{it.unit}: " * bool(it.unit)
        print(f"{it.time}  {it.action:14}  {it.user or 'nobody'} ({it.source})  {place}{it.words}")
