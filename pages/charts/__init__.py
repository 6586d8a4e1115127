"""Figures, as functions of data.

Only the browser knows a chart's width, and Plotly redraws the figure whenever that changes. So a
figure must work from 350 pixels up: leave the number of ticks to Plotly, keep margins narrow, and
use `LEGEND_BELOW` and `rows.axis`, which wrap. tests/browser/test_demo.py checks every chart.
"""

# A legend under the chart. It spans the whole width, and the plot makes room for all its lines.
LEGEND_BELOW = {
    "orientation": "h",
    "xref": "container",
    "x": 0.5,
    "xanchor": "center",
    "yref": "container",
    "y": 0,
    "yanchor": "bottom",
    "maxheight": 0.6,
    "itemclick": False,
    "itemdoubleclick": False,
}
