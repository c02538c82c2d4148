"""From a user's table to blocks of numbers. Nothing here knows a distribution."""
