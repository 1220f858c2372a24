"""Example plants, plug-ins and scripts. README.md in this folder describes them."""
