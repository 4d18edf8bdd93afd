"""What several tests share: builders, stand-ins and real services."""
