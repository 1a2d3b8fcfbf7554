"""What the models share: the answers laid out for compiled loops, and the tools of those loops."""
