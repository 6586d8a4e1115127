"""Where alerts go."""

from core.model.fields import Frozen, Names
from core.model.secrets import Secret


class Channel(Frozen):
    """An Apprise URL, and whose alerts it gets."""

    url: Secret
    sites: Names = ()
    regions: Names = ()
    admins: bool = False
