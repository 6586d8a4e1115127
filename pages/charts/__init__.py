"""Figures, as functions of data.

Only the browser knows a chart's width, and Plotly redraws the figure whenever that changes. So a
figure must work from 350 pixels up: leave the number of ticks to Plotly, keep margins narrow, and
put long names in the legend, which wraps.
"""

# It spans the whole chart, margins included, and the plot makes room for as many lines as it needs.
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
