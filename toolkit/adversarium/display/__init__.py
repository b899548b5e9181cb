"""Plots, widgets and HTML. They show results, and compute nothing of their own."""
