"""Draft the `plant.toml` of a plant from its own files, for `fedtwin init --from` and the set-up page.

A draft is right or it asks. The words of a header propose a meaning, and the column's values must bear it out. Where
they do not, the column's line is commented out with the reason, so an unedited draft stores no doubtful value.

`file_samples` reads the beginning of each file. `plant_draft` decides what each table is: a furnace's log
(`furnace_source`), a table of heat-treatment batches (`batch_source`), or a list of materials or grades
(`plant_lists`). `source_draft` holds the result for one table, and writes it as TOML.
"""
