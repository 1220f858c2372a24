"""Federation of any `Learnable`, on Flower."""

import os

# Flower reads these when it is imported. A plant must make no call to the outside.
os.environ["FLWR_TELEMETRY_ENABLED"] = "0"
os.environ["FLWR_DISABLE_UPDATE_CHECK"] = "1"
