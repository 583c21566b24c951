"""Compares cudaring's speed with the alternatives. Run it with `tools/dev bench`."""
