"""The runs page: what an operator needs to see and do that Flower can't know.

Pages are whole HTML documents that work without scripts. `assets/live.js` keeps one fresh by fetching it again.
"""
