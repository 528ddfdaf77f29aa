"""Reading files, and turning bars into features and labels."""
