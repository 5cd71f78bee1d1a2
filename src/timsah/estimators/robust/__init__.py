"""M-estimates: fits whose cost grows slowly, or not at all, for rows that lie far out."""
