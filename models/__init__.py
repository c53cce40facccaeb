"""Networks, bundles, preprocessing, runtimes and the training loop. Arrays only."""
