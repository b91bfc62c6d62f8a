"""Real workers under real faults. Run it with `make chaos`."""
