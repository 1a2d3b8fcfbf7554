"""What is wrong with an answer sheet: repeats, copies, filled endings, another version."""
