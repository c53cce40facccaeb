"""The names that bundles, results and reports share."""

PIPELINE = "ct_mandible"
BONE = "Mandible"
CROWNS = "Lower tooth crowns"
