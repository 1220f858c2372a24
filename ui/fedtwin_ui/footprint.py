"""A footprint in words and rows, for the page and the command."""

from typing import Final

from fedtwin_twins.footprint import Footprint

HEAD: Final = ("Input", "Amount", "Scope", "Factor", "kg CO2e", "Source of the factor")


def summary(whole: Footprint) -> tuple[str, str, str]:
    """The total, its parts, and what it leaves out."""
    mass_t, lacking = whole.steel_mass_t, ", ".join(map(input_label, whole.without_factor))
    scopes = ", ".join(f"scope {scope}: {kg / (mass_t or 1):,.1f}" for scope, kg in whole.scopes.items())
    return (
        f"{whole.kg_co2e_per_t:,.1f} kg CO2e/t" if mass_t else f"{whole.kg_co2e:,.0f} kg CO2e",
        f"Calculated: {scopes}. In all {whole.kg_co2e:,.0f} kg{f' for {mass_t:.1f} t' if mass_t else ''}",
        whole.covers + f" Left out for want of a factor: {lacking}." * bool(lacking),
    )


def rows(whole: Footprint) -> list[list[str]]:
    return [
        [
            input_label(line.input),
            f"{'≈ ' * line.estimated}{line.amount:,.0f} {line.unit}",
            str(line.scope),
            f"{line.factor:.3g}",
            f"{line.kg_co2e:,.0f}" if line.factor else "\N{EN DASH}",
            line.source,
        ]
        for line in whole.lines
    ]


def input_label(name: str) -> str:
    if name == "carbon_kg":
        return "injected carbon"
    return name.rpartition("_")[0].replace("_", " ") if name.endswith(("_kg", "_kwh", "_nm3")) else name
