"""A list of offices, as people keep it in a spreadsheet, read as sites."""

from core.transfer.sites.columns import TEMPLATE
from core.transfer.sites.listing import Listing, Question, read

__all__ = ["TEMPLATE", "Listing", "Question", "read"]
