"""Federated learning for real plant folders: `federate`, `join`, `sent` and the `Coordinator`.

The rounds and the network are in `fedtwin_federation`. This package connects them to a plant's heats, policy and model
versions, and to the coordinator's folder.
"""
