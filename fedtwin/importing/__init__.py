"""Bring events into a plant's store from files, SQL queries and message brokers.

`fedtwin_connectors` reads the sources and turns their rows into events. This package stores those events and reports
on them, both for `fedtwin import` and for a running server.
"""
