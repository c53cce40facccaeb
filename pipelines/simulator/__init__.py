"""Simulated CT of jaws, for training, tests and the demo."""
