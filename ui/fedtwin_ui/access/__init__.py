"""Access control on the web: the guard that checks every request, and the pages on which people sign in.

Accounts, roles and sessions themselves are kept by `fedtwin.access`.
"""
