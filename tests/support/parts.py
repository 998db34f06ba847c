"""Changing a controller that runs on the test's own event loop, without going through gRPC."""

from aidc.v1 import job_pb2, topology_pb2
from aidc_controller.jobs.requests import DeleteJob, PutJob
from aidc_controller.operations.requests import ApplyTopology
from aidc_controller.state.stored import pack


async def apply_topology(controller, topology):
    await controller.writer.submit(ApplyTopology(pack(topology, topology_pb2.Topology)))


async def put_job(controller, job):
    jobs, spec = controller.jobs, pack(job, job_pb2.Job)
    await jobs.put(PutJob(job.name, spec, jobs.leases, may_replace=True))


async def delete_job(controller, name):
    await controller.jobs.delete(DeleteJob(name, allow_missing=True))
