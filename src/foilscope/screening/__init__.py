"""What is wrong with a sheet, as against an item: repeats, copies, filled endings, another version."""

from foilscope.screening.routing import Routing, Unrestricted, find_routing
from foilscope.screening.versions import check_versions

__all__ = ["Routing", "Unrestricted", "check_versions", "find_routing"]
