"""Find Vickers indentations in a micrograph, and measure their hardness.

A small neural network, the finder, proposes places. A second one, the outliner, checks each proposal and marks its
outline and corners (`detection`). The edges in the full-size image then refine the corners (`corner_refinement`),
and the diagonals give the hardness (`iso_6507`). The networks learn from computer-drawn images
(`synthetic_micrographs`, `network_training`), and can be adapted to a laboratory's own (`fine_tuning`).
"""
