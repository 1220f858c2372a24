"""A heat's carbon footprint as sentences and table rows, for both the pages and `fedtwin footprint`.

A footprint has one line for each input, such as electricity or an alloy: its amount times its emission factor. Scope 1
is emitted on site, scope 2 in making the electricity, and scope 3 in making the other inputs.
"""

from typing import Final

from fedtwin_twins.carbon_footprint import Footprint

TABLE_HEADER: Final = ("Input", "Amount", "Scope", "Factor", "kg CO2e", "Source of the factor")


def summary(footprint: Footprint) -> tuple[str, str, str]:
    """Return three texts: the total, its split by scope, and what the footprint covers and leaves out."""
    mass_t, without_factor = footprint.steel_mass_t, ", ".join(map(input_label, footprint.without_factor))
    scopes = ", ".join(f"scope {scope}: {kg / (mass_t or 1):,.1f}" for scope, kg in footprint.scopes.items())
    return (
        f"{footprint.kg_co2e_per_t:,.1f} kg CO2e/t" if mass_t else f"{footprint.kg_co2e:,.0f} kg CO2e",
        f"Calculated: {scopes}. In all {footprint.kg_co2e:,.0f} kg{f' for {mass_t:.1f} t' if mass_t else ''}",
        footprint.covers + f" Left out for want of a factor: {without_factor}." * bool(without_factor),
    )


def table_rows(footprint: Footprint) -> list[list[str]]:
    """Return a table row for each line of the footprint, in the order of `TABLE_HEADER`."""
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
        return "injected carbon"
    return name.rpartition("_")[0].replace("_", " ") if name.endswith(("_kg", "_kwh", "_nm3")) else name
