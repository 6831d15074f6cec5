"""Mathematics on arrays. Imports nothing else from this package."""
