"""Tool calls: checking them, having them approved, and making them."""
