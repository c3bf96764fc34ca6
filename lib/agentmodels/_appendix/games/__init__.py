"""For the chapter “Games and puzzles”."""
