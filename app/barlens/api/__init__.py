"""HTTP only: routes, problems, keys and the dashboard."""
