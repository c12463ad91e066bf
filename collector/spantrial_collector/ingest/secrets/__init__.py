"""The mask for secrets, which the SDK applies to spans and the store to scores."""
