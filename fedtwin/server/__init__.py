"""The machinery of `fedtwin serve`: the background jobs, the web server, and the checks of their health.

A process has one or more roles: `ingest` stores the events that brokers send, `worker` runs the twins, and `web`
serves the pages. Each role consists of jobs, which run in threads. Begin reading at `run_server`.
"""
