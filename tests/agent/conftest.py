from tests.support.labs import lab_home

__all__ = ["lab_home"]
