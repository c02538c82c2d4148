"""Tariffs, and experience against them."""
