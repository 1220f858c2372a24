"""Everything that people and programs use to reach fedtwin: the command line, the web pages and the HTTP API.

`cli` has the commands, `pages` the Dash pages, `figures` their plots, `api` the HTTP API, and `access` the sign-in and
the permission checks. `web_app` joins the web parts into one application, which `serve` and `demo` run.
"""
