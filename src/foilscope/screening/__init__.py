"""What is wrong with a sheet, as against an item: repeats, copies, filled endings, another version."""
