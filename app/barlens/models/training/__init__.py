"""From a plan and its data to a model with a report."""
