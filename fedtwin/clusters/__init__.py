"""`fedtwin cluster`: check plants and coordinators that run in Kubernetes, and give them their federation keys.

A *release* is one installation of fedtwin's Helm chart for a plant or for a coordinator.
"""
