"""Running an agent in the caller's own process: the drivers of `run` and `arun`, and what an `Agent` remembers."""
