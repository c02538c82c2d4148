"""Figures of a fit. matplotlib is imported only when one is drawn."""
