"""The compiled reader and writer. docs/architecture.md describes the layers."""
