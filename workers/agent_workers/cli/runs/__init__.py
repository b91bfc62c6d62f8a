"""`agent-workers runs`: finding runs, and steering them."""
