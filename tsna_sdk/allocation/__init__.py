"""The draws and the shares. Stored trials depend on every result of this package, so none may change."""
