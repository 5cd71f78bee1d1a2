"""What is learnt from data, and contrasts; a batch -> numeric columns and level codes."""
