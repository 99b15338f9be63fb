"""Exact inputs for the motion you want."""
