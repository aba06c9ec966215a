# BRIDGE(families, endtoend): use lrmt.jobs.core.private_api.import_bitsandbytes instead
from lrmt.jobs.core.private_api import import_bitsandbytes

__all__ = ["import_bitsandbytes"]
