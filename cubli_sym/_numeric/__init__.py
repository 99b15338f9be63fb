"""Numbers from a program: constants, quadrature, stepping, extrema, least squares."""
