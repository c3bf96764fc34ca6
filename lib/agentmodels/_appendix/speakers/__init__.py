"""For the chapter “Who is speaking?”."""
