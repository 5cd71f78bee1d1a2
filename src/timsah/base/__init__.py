"""What every layer needs: errors, limits, progress, array types, atomic writes."""
