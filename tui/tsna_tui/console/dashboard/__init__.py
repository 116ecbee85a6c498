"""The content of the dashboard's panels. Each function returns a `Section`, or None if it has nothing to say."""
