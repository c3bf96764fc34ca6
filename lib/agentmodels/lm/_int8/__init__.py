"""Running a model's linear layers in eight-bit integers on a CPU."""
