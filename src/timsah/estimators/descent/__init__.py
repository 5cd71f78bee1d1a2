"""Update rules, and the one loop that owns stopping, divergence and the path."""
