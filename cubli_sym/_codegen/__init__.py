"""From a program to machine code and C."""
