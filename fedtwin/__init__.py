"""Federated digital twins for metal plants."""
