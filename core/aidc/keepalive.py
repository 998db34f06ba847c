"""gRPC's keepalive pings, by which either end of a call notices that the other has frozen.

A frozen process keeps its connections open, so without pings a call to it would wait for ever.
"""

PATIENT_SECONDS = 10
"""Long enough for a peer that is only busy, or whose gRPC polls its sockets every 5 s."""


def keepalive(seconds: int = PATIENT_SECONDS) -> tuple[tuple[str, int], ...]:
    """Options that ping after so long a silence in a call, and wait as long again for the reply."""
    return (
        ("grpc.keepalive_time_ms", seconds * 1000),
        ("grpc.keepalive_timeout_ms", seconds * 1000),
        ("grpc.http2.ping_timeout_ms", seconds * 1000),
        # By default gRPC stops pinging on a stream that stays quiet, as a watch does.
        ("grpc.http2.max_pings_without_data", 0),
    )
