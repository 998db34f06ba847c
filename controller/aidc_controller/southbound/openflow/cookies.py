"""The cookies by which aidc's rules can be told from others, as in `ovs-ofctl dump-flows`."""

COOKIE = 0xA1DC << 48
"""Of the rules that forward."""
COUNTING_COOKIE = 0xA1DD << 48
"""Of the rules that colour and count. They are telemetry's, and no reconciler sees them."""
COOKIE_MASK = 0xFFFF << 48
