"""A tournament's file, and the scores that follow from it."""
