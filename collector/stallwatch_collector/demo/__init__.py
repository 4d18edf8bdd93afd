"""A synthetic fleet, to show the product where there is no GPU."""
