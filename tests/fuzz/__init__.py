"""Seeded tests with bad input. `FUZZ_SEEDS=1-50 pytest tests/fuzz` runs them for longer."""
