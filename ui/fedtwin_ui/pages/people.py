"""The People page, on which an administrator manages the people, displays and tokens, and their roles."""

import json
from typing import Any, Final

from dash import ALL, Dash, Input, Output, State, ctx, dcc, html, no_update
from dash.exceptions import PreventUpdate

from fedtwin.access import accounts
from fedtwin.access.accounts import AccountEntry, AccountKind
from fedtwin.access.current_actor import current_actor
from fedtwin.access.roles import ROLES, VIEWER
from fedtwin.live.live_plant import LivePlant
from fedtwin_twins.errors import InputError
from fedtwin_ui.access.permissions import administers
from fedtwin_ui.pages import forms
from fedtwin_ui.pages.page_shell import Page, Plants

_KINDS: Final[Any] = {
    AccountKind.PERSON.value: "Person",
    AccountKind.DISPLAY.value: "Display",
    AccountKind.TOKEN.value: "Token",
}
_HINT: Final = (
    "A viewer reads. An operator also enters aims, set-points, prices and corrections. A developer reads, and chooses "
    "the models. An administrator does all that, and manages this page. A display stays signed in, as a viewer. A "
    "token is for a program. People of the single sign-on are listed once they have signed in."
)


def _build(app: Dash, plants: Plants) -> html.Div:
    """Add the page's callbacks to `app`, and return its layout. The accounts are those of the first plant."""
    home = next(iter(plants.values()))

    @app.callback(
        Output("everyone", "children"),
        Output("listed", "data"),
        Input("pulse", "data"),
        Input("answer", "children"),
        State("listed", "data"),
    )
    @administers
    async def show(_: object, __: object, before: str | None) -> Any:
        """Redraw the table of accounts if it has changed."""
        entries, refusal = await forms.run_in_thread(lambda: accounts.list_accounts(home.plant.with_accounts))
        if refusal or repr(entries) == before:  # Drawing the same rows again would swallow a click.
            raise PreventUpdate
        return forms.table(["Name", "Kind", "Roles", "", ""], [_row(home, each) for each in entries]), repr(entries)

    async def carry_out(here: str | None, kind: str, action: str, name: str, role: str) -> tuple[Any, str]:
        site = home.plant.config.access.url or str(here).partition("/people")[0]
        return await forms.run_in_thread(lambda: _change(home, site, kind, action, name, role))

    @app.callback(
        Output("answer", "children"),
        Output("name", "value"),
        [Input("add", "n_clicks"), Input("grant", "n_clicks")],
        [State("here", "href"), *(State(name, "value") for name in ("kind", "name", "role", "unit"))],
        prevent_initial_call=True,
    )
    @administers
    async def change(*values: Any) -> Any:
        """Add an account or grant a role, as the form says."""
        here, kind, name, role, unit = values[2:]  # The first two are the buttons' clicks.
        grant = ":".join(filter(None, [role, unit]))
        done, refusal = await carry_out(here, kind, str(ctx.triggered_id), name or "", grant)
        return (forms.status_message(None, refusal), no_update) if refusal else (done, "")

    # This is a callback of its own, because every redrawing of the table calls it, and Dash then drops the answer to
    # an earlier call. That answer might hold a new token.
    @app.callback(
        Output("answer", "children", allow_duplicate=True),
        Input({"do": ALL}, "n_clicks"),
        [State("here", "href"), State("kind", "value")],
        prevent_initial_call=True,
    )
    @administers
    async def act(_: object, here: str | None, kind: str) -> Any:
        """Carry out the action that a button in the table has in its id."""
        if not any(each["value"] for each in ctx.triggered):  # The buttons were drawn, and not pressed.
            raise PreventUpdate
        done, refusal = await carry_out(here, kind, *json.loads(bytes.fromhex(ctx.triggered_id["do"])))
        return forms.status_message(None, refusal) if refusal else done

    units = list(dict.fromkeys(unit for live in plants.values() for unit in live.plant.config.units))
    form = [
        html.H2("Add an account, or grant one a role"),
        html.Div(forms.text_field("Name", "name"), className="row"),
        html.Div(
            [forms.dropdown_field("Role", "role", ROLES, VIEWER), forms.dropdown_field("Unit", "unit", units)],
            className="row",
        ),
        dcc.RadioItems(_KINDS, AccountKind.PERSON.value, id="kind", className="tabs"),
        html.Div([forms.submit_button("Add", "add"), forms.submit_button("Grant", "grant")], className="row"),
        forms.answer_line("answer"),
        forms.hint(_HINT),
    ]
    hidden = [dcc.Store(id="listed"), dcc.Location(id="here")]
    listing = html.Section(html.Div(id="everyone", className="scrolls"))
    return html.Div([listing, html.Section([*form, *hidden])], id="people", className="panels", **forms.form_of())


def _row(live: LivePlant, entry: AccountEntry) -> list[Any]:
    """Return an account's table row, with buttons for what can be done to it."""

    def button(label: str, question: str, action: str, role: str = "") -> html.Button:
        return forms.submit_button(
            label, {"do": forms.encode_id(json.dumps([action, name, role]))}, confirm=question, title=question
        )

    name, buttons = entry.name, []
    roles: list[Any] = [
        button(f"{role_name} ✕", f"Take the role {role_name} from {name}?", "revoke", role_name)
        for role_name in entry.roles
    ]
    roles += [forms.hint(f"{each}, by a group") for each in entry.group_roles]
    if entry.kind in (AccountKind.PERSON, AccountKind.DISPLAY):
        buttons.append(button("New link", f"Make a one-time link that signs in as {name}?", "link"))
    if entry.kind != AccountKind.TOKEN:
        buttons.append(button("Sign out", f"End all sessions and links of {name}?", "sign-out"))
    if name != current_actor().name:
        buttons.append(button("Remove", f"Remove {name}?", "remove"))
    if entry.kind == AccountKind.TOKEN:
        state = f"ends {forms.format_time(live, entry.expires)}" if entry.expires else ""
    else:
        state = f"signed in {forms.format_time(live, entry.signed_in)}" if entry.signed_in else "never signed in"
    return [name, entry.kind, roles, forms.hint(state), buttons]


def _change(live: LivePlant, site: str, kind: str, action: str, name: str, role: str) -> Any:
    """Carry out one action on an account, and return the message to show. `site` is the base URL for links."""
    plant = live.plant.with_accounts
    match action:
        case "add" if kind == AccountKind.TOKEN:
            token = accounts.add(plant, name, AccountKind.TOKEN, [role])
            return _secret(f"The token of {name}, which cannot be shown again", token)
        case "add" | "link" if kind in _KINDS:
            key = (
                accounts.add(plant, name, AccountKind(kind), [role])
                if action == "add"
                else accounts.new_link(plant, name)
            )
            return _secret(f"This link for {name} works once, within a day", accounts.link_url(site, key))
        case "grant":
            accounts.grant(plant, name, [role])
            return forms.status_message(f"Granted {role} to {name}", "")
        case "revoke":
            accounts.revoke(plant, name, [role])
            return forms.status_message(f"Revoked {role} from {name}", "")
        case "sign-out":
            accounts.sign_out_everywhere(plant, name)
            return forms.status_message(f"Signed {name} out", "")
        case "remove":
            accounts.remove(plant, name)
            return forms.status_message(f"Removed {name}", "")
    raise InputError("reload the page")


def _secret(words: str, secret: str) -> list[Any]:
    """Return the components that show a new token or link."""
    return [html.Div(f"{words}:", className="note"), html.Code(secret, id="secret")]


PAGE: Final = Page("people", "People", _build, administers, order=90, watched=())
