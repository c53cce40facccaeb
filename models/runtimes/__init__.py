"""Ways to execute a bundle's networks. Heavy libraries are imported only by the runtime that needs them."""
