"""For the chapter “The sentiment neuron”."""
