"""The world map: its widget, its geometry and the script that builds that."""

# The map stops at this latitude, and so leaves out Antarctica.
SOUTH_EDGE = -58
