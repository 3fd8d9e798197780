"""Hold hopdiff's reading against recorded exchanges with real providers."""
