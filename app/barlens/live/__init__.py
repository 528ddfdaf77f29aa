"""Watches: a model that forecasts each new bar of a dataset, with a journal, retraining and alarms.

`feed` runs inside an append, and does the least that it can. `review` does the rest afterwards.
"""
