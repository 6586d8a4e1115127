"""What recovery has to do, and when. The engine acts on it, and pages and alerts report it.

owed.py      whether a site still lacks what a run should have brought
behind.py    which steps could bring it, and which need a person
timing.py    when to try next, and when a scheduled start takes over
progress.py  all of that for one job now, for a site's status and for alerts
"""
