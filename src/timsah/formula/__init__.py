"""R formula text -> syntax tree -> terms, with R's names for them."""
