"""The digital twins: models of what a furnace or a heat treatment does to the metal.

The modules in this folder are common to all twins, and `contract.py` defines what a twin must offer. Each subpackage
holds the twins of one process, except `learning`, which holds the methods that fit and score them.

All code in this package is pure: it uses no file, network, database or clock.
"""
