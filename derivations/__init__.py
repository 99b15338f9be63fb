"""Short scripts that derive each paper's results. ``python -m derivations`` runs them."""
