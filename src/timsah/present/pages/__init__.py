"""Single HTML files that work offline."""
