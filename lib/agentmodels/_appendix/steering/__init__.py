"""For the chapter “Steering beliefs”."""
