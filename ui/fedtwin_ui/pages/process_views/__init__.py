"""The views that only one process has. Each folder has a process's name, and lists its views as `VIEWS`."""
