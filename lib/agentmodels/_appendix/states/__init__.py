"""For the chapter “Tracking the state of things”."""
