"""One module for each resource. `source` has their interface and `reader` the loop around them."""
