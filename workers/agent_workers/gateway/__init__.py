"""The HTTP service. It keeps no state, so any replica serves any run."""
