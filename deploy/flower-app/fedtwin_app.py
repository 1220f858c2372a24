"""The ServerApp and the ClientApp that `flwr run` sends out. Both are those of the installed fedtwin."""

from fedtwin.sharing.flower_app import client, server

__all__ = ["client", "server"]
