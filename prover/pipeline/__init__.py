"""The `Prover`, and the threads and streams that keep its device busy."""

import sys

from prover.timeline import span, timeline

# The first release's pickles of a Timeline name these modules.
sys.modules[f"{__name__}.timeline"], sys.modules[f"{__name__}.timeline_span"] = timeline, span
