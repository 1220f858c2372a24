"""Federated learning of any `Learnable` model, built on the Flower framework.

In a federation, several plants learn one model together without sharing their heats. A coordinator holds a *run*, which
is a series of *rounds*. In each round it sends the shared arrays of the model to every plant, each plant answers with
an *update* computed from its own heats, and the coordinator combines the updates into new shared arrays.

This package knows nothing of a plant's folder or database. `fedtwin.sharing` connects it to those.
"""

import os

# Flower reads these when it is imported. A plant must make no call to the outside.
os.environ["FLWR_TELEMETRY_ENABLED"] = "0"
os.environ["FLWR_DISABLE_UPDATE_CHECK"] = "1"
