"""The collector: judges windows, stores them and answers questions about them."""
