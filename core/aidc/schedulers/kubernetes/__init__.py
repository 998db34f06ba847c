"""A training job in Kubernetes, with its pods, as a job; and the fabric as node labels."""

from aidc.schedulers.kubernetes.jobs import ANNOTATION, read_job
from aidc.schedulers.kubernetes.nodes import node_labels, node_names

__all__ = ["ANNOTATION", "node_labels", "node_names", "read_job"]
