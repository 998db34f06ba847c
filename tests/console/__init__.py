"""A package, so that its tests share one controller, which stops when they are done."""
