"""The ways to state a system, each turned into a program."""
