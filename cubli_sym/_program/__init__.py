"""The intermediate form: named steps, their composition and their derivatives."""
