"""The twin of the electric arc furnace (EAF). docs/reference/eaf.md describes its behaviour and its equations.

A heat passes through the modules in this order:

1. `event_arrays` converts its events to plain arrays.
2. `heat_inputs` works out all that went into it, with `metered_flows` and `charged_materials`. What the heat does not
   report is assumed from `nominal_practice`. The result is a list of `input_segments`.
3. `schedule_building` turns the segments into a table, whose columns `array_layout` names.
4. `integrator` runs that table through `balance_equations`, and `kalman_filter` corrects the state at each reading.

For a live heat, `state_estimate` does these steps, `plan_to_tap` runs on into the future, and `advice` and
`trajectory` present the outcome. For fitting, `training_examples` does the first three steps for many heats, and
`fitting` finds the `parameters`. `twin` joins all of this into the object that fedtwin loads.
"""
