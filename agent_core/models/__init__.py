"""The `Model` interface, and the providers that implement it."""
