"""From a request to trained weights: planning, batches, the loop and its checkpoints."""
