"""A model behind a labels-only HTTP API, and its client."""
