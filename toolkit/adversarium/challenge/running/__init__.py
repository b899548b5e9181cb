"""Entries as processes with limits, and a match between two of them."""
