"""From a class's name to its column, by the means that the bundle's model family brings."""
