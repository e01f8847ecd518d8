"""Everything that knows clusters. Nothing here draws."""
