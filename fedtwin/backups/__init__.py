"""Back up a plant's database and the files that it needs into one ZIP file, and restore them from it."""
