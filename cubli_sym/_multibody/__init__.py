"""Mechanisms: description, dynamics, loops and model files."""
