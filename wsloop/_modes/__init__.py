"""What becomes a strand in each mode, and how its steps run."""
