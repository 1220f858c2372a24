"""The twins of heat treatment, and the optimiser that finds schedules with them.

The twins are `quench` and `temper` for steel, `ageing` for cast aluminium, `recrystallisation` for worked metal, and
`recipe` for any table of trials. All build on `batch_twin`, and those with physics share the solver in `conduction`.
Each states an `optimisation_problem`, which `optimiser` solves.
"""
