"""What operators are shown of runs and of the fleet.

The command line, the pages and the metrics share this one copy, so that they can't disagree.
"""
