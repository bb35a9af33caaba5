"""Seeded runs of whole clusters under faults. `world.Workload` says how to add a workload.

To run seeds 0 to 999, or to watch seed 7:

    cd tests
    python -m simulation 0 1000
    python -m simulation 7 --verbose
"""
