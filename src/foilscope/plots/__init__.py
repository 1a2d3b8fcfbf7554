"""Figures. Each function takes a result and returns a Plotly figure; none estimates anything."""
