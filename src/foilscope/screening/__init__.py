"""What is wrong with a sheet, as against an item: repeats, copies, filled endings, another version.

The package offers the checks below. The search for misconceptions imports the other modules by name.

versions    people who sat a version that no column names; `check_versions` also runs `form_slips`
form_slips  slips in the map between named versions
routing     tests that choose items to suit each person
"""

from foilscope.screening.routing import Routing, Unrestricted, find_routing
from foilscope.screening.versions import check_relabelled, check_versions

__all__ = ["Routing", "Unrestricted", "check_relabelled", "check_versions", "find_routing"]
