"""The only SQL. It sees bytes and JSON, and knows no kind of model."""
