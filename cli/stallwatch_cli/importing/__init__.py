"""What the `import` commands share: sending batches, progress and the closing summary."""
