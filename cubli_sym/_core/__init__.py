"""The public nouns and the operations on them."""
