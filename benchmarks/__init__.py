"""barlens and its peers, timed side by side on real bars."""
