"""The web pages, built with Dash. A module in this package adds one by defining `PAGE`, a `page_shell.Page`.

`unit_screen` is the operator's page, and `unit_views` has its tabs. `page_shell` is the frame around every page,
`live_updates` keeps open pages up to date, and `forms` has what their forms share. `assets` has the styles and the
browser's script.
"""
