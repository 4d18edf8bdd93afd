"""One module for each dashboard, and the parts that several of them show."""
