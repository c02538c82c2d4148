"""Checks of a fitted model: influence, residuals, tests of fit and measures of discrimination."""
