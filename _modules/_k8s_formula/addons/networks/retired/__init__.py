"""Pod networks whose makers have given them up. Running clusters still have them."""
