"""How Linux turns a queue pair's flow label into its UDP source port."""

SOURCE_PORTS = range(0xC001, 0x10000)
"""Those that a label can ask for. The label of 0xC000 would be 0, which asks for none."""


def label_for(source_port: int) -> int:
    return source_port & 0x3FFF


def source_port_of(label: int, src_qp: int, dst_qp: int) -> int:
    """Without a label, the kernel makes one from the numbers of the two queue pairs."""
    if not label:
        label = src_qp * dst_qp
        label ^= label >> 20
        label = (label ^ label >> 40) & 0xFFFFF
    return 0xC000 | (label & 0x3FFF) ^ (label >> 14 & 0x3F)
