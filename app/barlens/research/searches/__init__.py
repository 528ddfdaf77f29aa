"""Many variants of one training, and a verdict that allows for the luck of keeping the best."""
