"""Read the advised electricity and additions from the logged advice of a ladle furnace's twins."""

from fedtwin_twins.plant_description import Material, PlantDescription
from fedtwin_twins.process import AdvisedDoses, ShownBodies
from fedtwin_twins.steered_materials import is_steered_by_advice


def advised_kwh(shown: ShownBodies) -> float | None:
    """Return the advised electricity. A plan that allows for the additions was on screen in place of any other."""
    plans = [body for body in shown if body.get("arcing")] or shown
    return next((body["energy_kwh"] for body in plans if body.get("energy_kwh") is not None), None)


def advised_doses(shown: ShownBodies, plant: PlantDescription) -> AdvisedDoses | None:
    """Return the dose and the feeder's step of each material that was advised, or that the advice steers."""
    for body in shown:
        if "doses" in body and body["action"] in ("add", "hold", "out_of_reach"):
            advised_kg = {dose["material"]: dose["mass_kg"] for dose in body["doses"]}
            steps_kg = {offer["material"]: offer["step_kg"] for offer in body["offers"]}
            return {
                name: (advised_kg.get(name, 0), step_kg)
                for name, step_kg in steps_kg.items()
                if name in advised_kg or is_steered_by_advice(plant.materials.get(name, Material()).contents_pct, body)
            }
    return None
