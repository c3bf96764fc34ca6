"""For the chapter “A map of the streets”."""
