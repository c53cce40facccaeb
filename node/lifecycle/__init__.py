"""The one owner of each series' state and each result's standing.

Others call `arrivals` when images come, `decisions` for what people do, `summary` when a delivery has changed, and
`remnants` before a deletion. `settling` drives a series through `starting`, `queue` and `work` to `publishing`.
"""
