"""LaTeX, plots and notebook tables."""
