"""Throwaway PostgreSQL clusters that have this checkout's extension. See test/README.md.

Only harness.database needs a package beyond the standard library.
"""

from harness.cluster import Cluster
from harness.installation import ROOT, Installation
from harness.waiting import wait_until

__all__ = ["ROOT", "Cluster", "Installation", "wait_until"]
