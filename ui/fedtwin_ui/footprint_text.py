"""A heat's carbon footprint as sentences and table rows, for both the pages and `fedtwin footprint`.

A footprint has one line for each input, such as electricity or an alloy: its amount times its emission factor. Scope 1
is emitted on site, scope 2 in making the electricity, and scope 3 in making the other inputs.
"""

from fedtwin_twins.carbon_footprint import Footprint
from fedtwin_twins.messages import Message
from fedtwin_ui.translations import _, in_words


def table_header() -> list[str]:
    """Return the headings of the footprint's table."""
    return [_("Input"), _("Amount"), _("Scope"), _("Factor"), "kg CO2e", _("Source of the factor")]


def summary(footprint: Footprint) -> tuple[str, str, str]:
    """Return three texts: the total, its split by scope, and what the footprint covers and leaves out."""
    mass_t, without_factor = footprint.steel_mass_t, ", ".join(map(input_label, footprint.without_factor))
    scopes = ", ".join(
        _("scope {scope}: {kg:,.1f}").format(scope=scope, kg=kg / (mass_t or 1))
        for scope, kg in footprint.scopes.items()
    )
    in_all = (
        _("Calculated: {scopes}. In all {kg:,.0f} kg for {mass:.1f} t")
        if mass_t
        else _("Calculated: {scopes}. In all {kg:,.0f} kg")
    )
    notes = [in_words(Message.verbatim(footprint.covers))]
    if without_factor:
        notes.append(_("Left out for want of a factor: {inputs}.").format(inputs=without_factor))
    return (
        f"{footprint.kg_co2e_per_t:,.1f} kg CO2e/t" if mass_t else f"{footprint.kg_co2e:,.0f} kg CO2e",
        in_all.format(scopes=scopes, kg=footprint.kg_co2e, mass=mass_t),
        " ".join(notes),
    )


def table_rows(footprint: Footprint) -> list[list[str]]:
    """Return a table row for each line of the footprint, in the order of `table_header`."""
    return [
        [
            input_label(line.input),
            f"{'≈ ' * line.estimated}{line.amount:,.0f} {line.unit}",
            str(line.scope),
            f"{line.factor:.3g}",
            f"{line.kg_co2e:,.0f}" if line.factor else "\N{EN DASH}",
            line.source,
        ]
        for line in footprint.lines
    ]


def input_label(name: str) -> str:
    """Return an input's name for display, without the unit at its end: `natural_gas_nm3` gives "natural gas"."""
    if name == "carbon_kg":
        return _("injected carbon")
    return name.rpartition("_")[0].replace("_", " ") if name.endswith(("_kg", "_kwh", "_nm3")) else name
