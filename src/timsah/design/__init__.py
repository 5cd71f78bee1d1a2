"""What was asked, bound to a table: its schema, its columns and their coding."""
