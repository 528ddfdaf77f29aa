"""Association rules from sections of features to buy and sell, kept in prefix trees."""
