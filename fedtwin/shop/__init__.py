"""The shop floor's records: what operators enter, and the accounts and reports of heats and shifts.

Operators enter aims, set-points, prices and corrections. Each entry becomes events in the plant's log.
"""
