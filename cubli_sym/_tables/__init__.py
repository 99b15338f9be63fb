"""Logs and result files."""
