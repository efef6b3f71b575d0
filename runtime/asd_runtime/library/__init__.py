"""The class library: the user's classes, kept apart from any model."""
