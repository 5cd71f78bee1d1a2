"""R's printouts."""
