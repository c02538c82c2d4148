"""The language of formulas: from their text to the values of each factor."""
