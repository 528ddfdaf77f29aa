"""The dashboard, driven in Chromium as a trader would drive it. Its tests share one browser."""
