"""Makes each stage from training rows. Only a training process imports this."""
