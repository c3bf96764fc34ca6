"""What the longer chapters keep off their pages: drawing, wording, small networks and side experiments."""
