"""Final periods as Parquet: writing, verifying and reading them."""
