"""Installing, using, upgrading and removing the built installers, each in a fresh system."""
