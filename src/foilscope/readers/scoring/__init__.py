"""What counts as right: keys, the points as marked, and the weights of a rating scale."""
